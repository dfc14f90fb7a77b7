"""A crawl of the campus, a made-up university on real CMS software: python -m benchmarks.campus --shared PATH

The campus must be up. Every setting is the default but for the delay. The run fails if an honest page is dropped or
demoted, a post has the wrong date, or the wiki loses a page or takes over 120 requests. Each site's own API or
sitemap says what it holds.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sql
import urllib3
from msgspec.structs import replace

from benchmarks import rig
from engine.frontier import crawl_results
from engine.frontier.tables import urls
from engine.index import reading
from engine.outcomes import Outcome
from engine.reports.health import site_health
from engine.stores import Stores
from pipelines import urls as url_identity

_MOST_WIKI_REQUESTS = 120
_NOT_ASKED = (Outcome.SKIPPED, Outcome.TRAP, Outcome.ACTION, Outcome.ROBOTS)


def get(url: str) -> str:
    return urllib3.request("GET", url).data.decode()


def requests_by_host(stores: Stores) -> Counter[str]:
    """Each recorded fetch, and one for robots.txt."""
    counts: Counter[str] = Counter()
    for url, history in stores.database.rows(sql.select(urls.c.url, urls.c.history).where(urls.c.history.is_not(None))):
        asked = [event for event in crawl_results.history(history) if event.outcome not in _NOT_ASKED]
        counts[url_identity.authority(url)] += len(asked)
    return counts + Counter(counts.keys())


def faults(seeds: list[str], held: dict[str, dict[str, Any]]) -> Iterator[str]:
    wordpress, wiki, *manuals = seeds
    posts, pages = (json.loads(get(f"{wordpress}?rest_route=/wp/v2/{it}&per_page=100")) for it in ("posts", "pages"))
    query = "action=query&generator=allpages&gaplimit=500&gapfilterredir=nonredirects&prop=info&inprop=url&format=json"
    articles = [it["fullurl"] for it in json.loads(get(f"{wiki}api.php?{query}"))["query"]["pages"].values()]
    listed = [url for site in manuals for url in re.findall(r"<loc>(.*?)</loc>", get(f"{site}sitemap.xml"))]
    honest = [*(it["link"] for it in (*posts, *pages)), *articles, *listed]
    print(f"{len(honest)} honest pages, of which {len(posts)} are posts and {len(articles)} are the wiki's")
    yield from (
        f"lost: {url}" for url in honest if url_identity.identity(url_identity.normalise(url) or "") not in held
    )
    yield from (f"demoted: {url}" for url, it in held.items() if it.get("spam") or it.get("link_farm"))
    for post in posts:
        if (day := (held.get(post["link"], {}).get("published_at") or "")[:10]) != post["date_gmt"][:10]:
            yield f"dated {day or 'never'}: {post['link']}"


def main() -> int:
    shared = rig.options(__doc__).parse_args().shared
    seeds = subprocess.check_output([shared / "campus" / "campus", "seeds"], text=True).split()
    with rig.scratch("campus") as config:
        print(rig.run(replace(config, concurrent_requests_per_domain=1), "crawl", *seeds).partition("\n")[0])
        stores = Stores(config, print)
        batches = reading.scan(stores.cluster, stores.cluster.index, ["url", "spam", "link_farm", "published_at"])
        found = list(faults(seeds, {hit["_source"]["url"]: hit["_source"] for hits in batches for hit in hits}))
        requests = requests_by_host(stores)
        for site in site_health(stores.database):
            print(
                f"{site.site}: {site.pages} pages, {requests[site.site]} requests, {site.errors + site.blocks} failures"
            )
            for it in site.verdicts:
                print(f"{it.count:>7} {it.treatment}: {it.reason}, such as {it.example}")
    if (asked := requests[url_identity.authority(seeds[1])]) > _MOST_WIKI_REQUESTS:
        found.append(f"the wiki took {asked} requests")
    print(*found, f"{len(found)} faults", sep="\n")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
