"""Real OAI-PMH replies: python -m benchmarks.conformance.oai_pmh --shared PATH

Each reply must give the records, deletions, token and error that index.json lists for it. Then the recorded
repositories are played back to a crawl, and every live record must be found by its title.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from lxml import etree

from benchmarks import rig
from benchmarks.web_server import Reply, served
from engine.index.cluster import connect
from engine.query import analysis
from engine.search.messages import SearchRequest
from engine.search.service import SearchService
from pipelines.extractors import oai
from pipelines.extractors.content import UnreadableError

# Identify, and the pages of ListRecords in order. Where a recording stops at a token, the list ends there.
_REPOSITORIES = {
    "Zenodo": ("scythe/identify-02", ["scythe/list_records-05", "scythe/list_records-09", "scythe/list_records-08"]),
    "Zenodo, April": ("scythe/identify-02", ["scythe/list_records-01"]),
    "Erasmus DSpace": ("pyoai/fake1-00001", ["pyoai/fake2-00002"]),
}


def reading_faults(folder: Path, listed: dict[str, Any]) -> Iterator[str]:
    name, body = listed["file"], (folder / listed["file"]).read_bytes()
    try:
        reply = oai.read("https://example.org/oai", body, listed.get("content_type", ""))
    except UnreadableError as error:
        yield from [f"{name}: {error}"] * listed["well_formed"]
        return
    found: dict[str, object] = {"well_formed": True, "errors": [reply.error] if reply.error else []}
    # A harvest sends only Identify and ListRecords. Any other reply need only be known for what it is.
    if b"<ListRecords>" in body:
        items = reply.items or ()
        # A deletion that names no record is counted in the list, but is nothing to act on.
        headers = etree.fromstring(body).iterfind(".//{*}header[@status='deleted']")
        nameless = sum(header.find("{*}identifier") is None for header in headers)
        deleted = nameless + sum(item.content is None for item in items)
        found |= {"headers": nameless + len(items), "deleted": deleted, "resumption_token": reply.token}
    yield from (
        f"{name}: {key} is {value}, not {listed.get(key)}" for key, value in found.items() if value != listed.get(key)
    )
    if b"<Identify>" in body and not (reply.identity and reply.identity.name and reply.identity.granularity):
        yield f"{name}: the repository's name or granularity is missing"


def harvest_faults(folder: Path, name: str) -> Iterator[str]:
    identify, listed = _REPOSITORIES[name]
    pages = [(folder / f"{each}.xml").read_bytes() for each in listed]
    trees = [etree.fromstring(page) for page in pages]
    tokens = [None, *(tree.findtext(".//{*}resumptionToken") for tree in trees)]
    by_token = dict(zip(tokens, [*pages, (folder / "scythe/list_records-02.xml").read_bytes()], strict=True))
    by_token[None] = pages[0]

    def answer(address: str) -> Reply | None:
        asked = dict(parse_qsl(urlsplit(address).query))
        if urlsplit(address).path != "/oai":
            return None
        if asked.get("verb") == "Identify":
            return Reply((folder / f"{identify}.xml").read_bytes(), "text/xml")
        body = by_token[asked.get("resumptionToken")] if asked else (folder / "sickle/badArgument.xml").read_bytes()
        return Reply(body, "text/xml", 422 if b"<error" in body else 200)

    records = {each.findtext("{*}header/{*}identifier"): each for tree in trees for each in tree.iter("{*}record")}
    titles = [each.findtext(".//{*}title") for each in records.values() if not each.find("{*}header").get("status")]
    with rig.scratch("oai") as config, served(answer) as home:
        rig.run(config, "crawl", f"{home}oai")
        cluster = connect(config)
        service, held = SearchService(cluster, config), rig.urls_held(cluster)
        for title in titles:
            if not service.search(SearchRequest(f'title:"{" ".join(analysis.exact_split(title)[:12])}"')).total:
                yield f"{name}: no result is called {title}"
    print(f"{name}: {held} records harvested of {len(titles)}, and {len(records) - len(titles)} deleted")
    if held != len(titles):
        yield f"{name}: the index has {held} records"


def main() -> int:
    folder = rig.options(__doc__).parse_args().shared / "data/oai-pmh"
    replies = json.loads((folder / "index.json").read_bytes())
    failed = [fault for listed in replies for fault in reading_faults(folder, listed)]
    failed += [fault for name in _REPOSITORIES for fault in harvest_faults(folder, name)]
    for fault in failed:
        print(f"FAILED {fault}")
    print(f"OAI-PMH: {len(replies)} replies and {len(_REPOSITORIES)} harvests, {len(failed)} failed")
    return int(bool(failed) or not replies)


if __name__ == "__main__":
    raise SystemExit(main())
