"""Real PDF and office files, through a crawl: python -m benchmarks.conformance.documents --shared PATH

A search for each file's known phrase must find it. The files are served once under their own content types, and once
with no extension as application/octet-stream. The exit status is 1 if more than one file is missed either time.
"""

import json
import mimetypes
from pathlib import Path

from benchmarks import rig
from benchmarks.web_server import Reply, served
from engine.index.cluster import connect
from engine.search.messages import SearchRequest
from engine.search.service import SearchService


def missed(folder: Path, phrases: dict[str, str], *, labelled: bool) -> list[str]:
    paths = {name: name if labelled else f"file{number}" for number, name in enumerate(phrases)}
    site: dict[str, Reply | str] = {"/": "".join(f'<a href="{path}"></a>' for path in paths.values())}
    for name, path in paths.items():
        media_type = mimetypes.guess_type(path)[0] or "application/octet-stream"
        site[f"/{path}"] = Reply((folder / name).read_bytes(), media_type)
    with rig.scratch("documents") as config, served(site.get) as home:
        rig.run(config, "crawl", home)
        service = SearchService(connect(config), config)

        def found_by(phrase: str) -> set[str]:
            results = service.search(SearchRequest(f'"{phrase}"', n=len(phrases))).results
            return {url for result in results for url in (result.url, *result.duplicates)}

        return [name for name, phrase in phrases.items() if home + paths[name] not in found_by(phrase)]


def main() -> int:
    folder = rig.options(__doc__).parse_args().shared / "data/documents"
    phrases = {name: each["phrase"] for name, each in json.loads((folder / "expected.json").read_bytes()).items()}
    worst = 0
    for way, labelled in (("under their own types", True), ("with no type or extension", False)):
        lost = missed(folder, phrases, labelled=labelled)
        print(f"documents, {way}: {len(phrases) - len(lost)} of {len(phrases)} found by their phrase", *lost)
        worst = max(worst, len(lost))
    return int(worst > 1 or not phrases)


if __name__ == "__main__":
    raise SystemExit(main())
