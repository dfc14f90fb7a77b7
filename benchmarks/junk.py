"""The verdicts, both ways: python -m benchmarks.junk --shared PATH [--docweb FOLDER | --sites FILE] [--crawl]

For each rule: how many honest pages it harms, and how much junk it catches. Any harm fails the run.

The campus, which must be up, and made-up sites of junk and of honest look-alikes are crawled. The articles, documents
and docweb's files are only read, so they meet only the rules that judge one page or URL. With --crawl the docweb is
crawled instead. Each merge of pages whose bytes differ is then checked with another parser, and the words that it hides
are printed.
"""

import gzip
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import lxml.html
import sqlalchemy as sql
import urllib3
from msgspec.structs import replace

from benchmarks import docweb, junk_sites, rig
from engine.frontier.tables import hosts, pages, urls
from engine.frontier.verdicts import LINK_FARM
from engine.outcomes import VERDICTS, Outcome
from engine.schedule import actions, traps
from engine.stores import Stores
from pipelines import urls as url_identity
from pipelines.extractors import spam, walls
from pipelines.extractors.content import UnreadableError
from pipelines.extractors.formats import extract

_RULES = (spam.STUFFED, spam.HIDDEN, spam.DOORWAY, LINK_FARM, *sorted(VERDICTS - {Outcome.LOGIN_WALL}))
_NEED_A_CRAWL = (LINK_FARM, Outcome.SKIPPED)
_WALLS = {"missing": Outcome.SOFT_404, "login": Outcome.SIGN_IN, "blocked": Outcome.BLOCKED}
_MOST_FOR_A_TRAP = 300  # Requests.
_SHOWN = 12

Judged = dict[str, list[str]]  # The rules that each URL fell to.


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


def read(files: Iterable[tuple[str, bytes, str]]) -> Judged:
    """Each file is a URL, a body and a content type. Its URL is judged as if the site had a login."""
    judged: Judged = {}
    for url, body, content_type in files:
        rules = judged[url] = []
        rules += [Outcome.TRAP] * bool(traps.malformed(url)) + [Outcome.ACTION] * actions.changes_state(url)
        try:
            content = extract(url, body, content_type)
        except UnreadableError:
            continue
        notice = walls.notice_in(content)
        rules += [*spam.spam_reasons(content), *([_WALLS[notice.wall]] if notice and notice.is_bare else [])]
    return judged


def crawled(stores: Stores) -> Judged:
    """The pages, and the URLs that a verdict kept out."""
    query = sql.select(urls.c.url, urls.c.outcome, pages.c.spam, pages.c.link_farm).outerjoin(
        pages, pages.c.id == urls.c.id
    )
    return {
        url: [*[outcome] * (outcome in VERDICTS), *filter(None, (reasons or "").split(", ")), *[LINK_FARM] * bool(farm)]
        for url, outcome, reasons, farm in stores.database.rows(
            query.where(pages.c.id.is_not(None) | urls.c.outcome.in_(VERDICTS))
        )
    }


def articles(folder: Path) -> Iterator[tuple[str, bytes, str]]:
    for name, truth in json.loads((folder / "ground-truth.json").read_bytes()).items():
        yield (
            truth["url"],
            gzip.decompress((folder / "html" / f"{name}.html.gz").read_bytes()),
            "text/html; charset=utf-8",
        )


def on_disk(folder: Path, files: Iterable[Path], content_type: str) -> Iterator[tuple[str, bytes, str]]:
    return ((f"http://files/{it.relative_to(folder)}", it.read_bytes(), content_type) for it in files if it.is_file())


def made_up() -> tuple[Judged, Counter[str], Counter[str]]:
    """The honest look-alikes, and for each rule the junk that it caught and that there was."""
    honest: Judged = {}
    caught, total = Counter[str](), Counter[str]()
    with ExitStack() as stack, rig.scratch("junk") as config:
        sites = [(case, stack.enter_context(junk_sites.served(case))) for case in junk_sites.cases()]
        login = 'login = { cookie = "session=1" }'
        tables = (f'[[site]]\nseeds = "{site.url}"\n{login * case.needs_login}\n' for case, site in sites)
        (config.home / "pardosa.toml").write_text("".join(tables))
        rig.run(replace(config, download_delay=0.05, concurrent_requests_per_domain=1), "crawl")
        judged = crawled(Stores(config, print))
    for case, site in sites:
        # A page that was never reached lies behind one that was taken for a trap.
        own = {url: judged.get(url, [Outcome.TRAP]) for url in (site.url + path[1:] for path in case.pages)}
        if case.rule is None:
            honest |= own
        elif case.rule == Outcome.TRAP:
            print(f"The trap at {case.entry} took {len(site.requests)} requests")
            total[case.rule] += 1
            caught[case.rule] += len(site.requests) <= _MOST_FOR_A_TRAP
        else:
            total[case.rule] += len(own)
            caught[case.rule] += sum(case.rule in rules for rules in own.values())
    return honest, caught, total


def main() -> int:
    parser = rig.options(__doc__)
    parser.add_argument("--docweb", type=Path, default=docweb.UNPACKED, help="where the docweb is unpacked")
    parser.add_argument("--sites", type=Path, help="other manuals to crawl, in the docweb's own format")
    parser.add_argument("--crawl", action="store_true")
    arguments = parser.parse_args()
    shared, honest = arguments.shared, dict[str, Judged]()
    honest["look-alikes"], caught, total = made_up()
    seeds = subprocess.check_output([shared / "campus" / "campus", "seeds"], text=True).split()
    with rig.scratch("junk") as config:
        rig.run(config, "crawl", *seeds)
        # A wiki's views and tools are no pages. The campus benchmark checks that none of its articles is lost.
        is_a_tool = re.compile(r"/index\.php(?:\?|/Special:)").match
        campus = crawled(Stores(config, print)).items()
        honest["campus"] = {url: rules for url, rules in campus if not is_a_tool(url_identity.path_and_query(url))}
    honest["articles"] = read(articles(shared / "data" / "article-extraction"))
    folder = shared / "data" / "documents"
    names = json.loads((folder / "expected.json").read_bytes())
    honest["documents"] = read(on_disk(folder, (folder / name for name in names), "application/octet-stream"))
    only_read = {"articles", "documents"}
    if arguments.crawl or arguments.sites:
        with docweb.served(shared, sites=arguments.sites) as web, rig.scratch("junk") as config:
            rig.run(config, "crawl", str(web.seeds_file))
            show_merges(stores := Stores(config, print))
            honest["docweb"] = crawled(stores)
    else:
        honest["docweb"] = read(on_disk(arguments.docweb, arguments.docweb.glob("*/usr/**/*.html"), "text/html"))
        only_read.add("docweb")
        if not honest["docweb"]:
            sys.exit(f"The docweb is not unpacked in {arguments.docweb}. Name its folder with --docweb, or use --crawl")
    print("| Rule |", *(f"{name} ({len(it):,}) |" for name, it in honest.items()), "Junk caught |")
    for rule in _RULES:
        harmed = (
            "- |" if rule in _NEED_A_CRAWL and name in only_read else f"{sum(rule in it for it in judged.values())} |"
            for name, judged in honest.items()
        )
        print(f"| {rule} |", *harmed, f"{caught[rule]} of {total[rule]} |")
    harm = [f"{url}: {', '.join(rules)}" for it in honest.values() for url, rules in it.items() if rules]
    print(*harm, f"{len(harm)} honest pages harmed", sep="\n")
    return bool(harm)


if __name__ == "__main__":
    sys.exit(main())
