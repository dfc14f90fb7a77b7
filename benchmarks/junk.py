"""What a crawl of the docweb folds and flags: python -m benchmarks.junk --shared PATH [--sites FILE]

Every page there is honest, so any flag fails the run. Each merge of pages whose bytes differ is checked against the
pages themselves, with another parser, and the words that the merge hides are printed.
"""

import re
import sys
from collections import Counter
from pathlib import Path

import lxml.html
import sqlalchemy as sql
import urllib3

from benchmarks import docweb, rig
from engine.frontier.tables import hosts, pages, urls
from engine.index import reading
from engine.outcomes import Outcome
from engine.stores import Stores

_FLAGS = (Outcome.TRAP, Outcome.SOFT_404, Outcome.LOGIN_WALL, Outcome.BLOCKED)
_SHOWN = 12


def words_at(url: str) -> set[str]:
    return set(re.findall(r"\w+", " ".join(lxml.html.fromstring(urllib3.request("GET", url).data).itertext())))


def show_merges(stores: Stores) -> None:
    home = urls.alias()
    query = sql.select(hosts.c.name, urls.c.url, home.c.url, urls.c.body_hash == home.c.body_hash).select_from(pages)
    query = query.join(urls, urls.c.id == pages.c.id).join(hosts, hosts.c.id == pages.c.host_id)
    merges = stores.database.rows(query.join(home, home.c.id == pages.c.merged_into))
    print(f"{len(merges):,} pages folded, by host: {dict(Counter(merge[0] for merge in merges))}")
    hidden = {(copy, kept): words_at(copy) - words_at(kept) for _, copy, kept, is_exact in merges if not is_exact}
    print(f"{len(hidden):,} differ in their bytes. The merges that hide the most words:")
    for (copy, kept), words in sorted(hidden.items(), key=lambda merge: -len(merge[1]))[:_SHOWN]:
        print(f"  {copy} into {kept}: {' '.join(sorted(words))}")


def flagged(stores: Stores) -> list[str]:
    refused = stores.database.rows(sql.select(urls.c.url, urls.c.outcome).where(urls.c.outcome.in_(_FLAGS)))
    batches = reading.scan(stores.cluster, stores.cluster.index, ["url", "spam", "link_farm"])
    sources = (hit["_source"] for hits in batches for hit in hits)
    demoted = [(it["url"], it["spam"] or "link farm") for it in sources if it["spam"] or it["link_farm"]]
    return [f"{url}: {reason}" for url, reason in (*refused, *demoted)]


def main() -> int:
    parser = rig.options(__doc__)
    parser.add_argument("--sites", type=Path, help="other manuals, in the docweb's own format")
    arguments = parser.parse_args()
    with docweb.served(arguments.shared, sites=arguments.sites) as web, rig.scratch("junk") as config:
        rig.run(config, "crawl", str(web.seeds_file))
        stores = Stores(config, print)
        show_merges(stores)
        flags = flagged(stores)
    print(*flags, f"{len(flags)} pages flagged as spam, trap, wall or soft 404", sep="\n")
    return bool(flags)


if __name__ == "__main__":
    sys.exit(main())
