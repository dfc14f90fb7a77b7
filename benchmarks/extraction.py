"""CPU time from bytes to record, on folders of honest pages: python -m benchmarks.extraction SITE_FOLDER...

It also counts the duplicates, and fails if any page is taken for spam or a wall.
"""

import argparse
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from pipelines.extractors.fingerprints import are_near_duplicates, digest, sketch, text_digest
from pipelines.extractors.formats import extract
from pipelines.extractors.profile import SiteProfile
from pipelines.extractors.record import build_record
from pipelines.extractors.walls import notice_in
from pipelines.model import Directives, Record


class Run:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.counts: Counter[str] = Counter()
        self.accused: list[str] = []

    def read_site(self, folder: Path, pattern: str) -> None:
        profile, now = SiteProfile(), datetime.now(UTC)
        texts: set[int | None] = set()
        candidates: dict[int, Record] = {}
        for path in filter(Path.is_file, sorted(folder.glob(pattern))):
            url, body = f"http://example.org/{quote(path.relative_to(folder).as_posix())}", path.read_bytes()
            with self._timed("extract"):
                content = extract(url, body, "text/html")
            with self._timed("learn"):
                profile.learn(url, content)
            with self._timed("build_record"):
                record = build_record(
                    url,
                    content,
                    profile,
                    size=len(body),
                    fetched_at=now,
                    last_modified=None,
                    directives=Directives(),
                    private=False,
                )
            with self._timed("fingerprints and walls"):
                digest(record)
                text, keys, wall = text_digest(record), sketch(record), notice_in(content)
            self.counts.update(pages=1, bytes=len(body))
            if wall or record.spam:
                self.accused.append(f"{path}: {wall or record.spam}")
            if text is not None and text in texts:
                self.counts["exact duplicates"] += 1
            elif any(are_near_duplicates(record, candidates[key]) for key in keys if key in candidates):
                self.counts["near duplicates"] += 1
            else:
                candidates.update(dict.fromkeys(keys, record))
            texts.add(text)

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        start = time.process_time()
        yield
        self.seconds[stage] += time.process_time() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="one for each site")
    parser.add_argument("--pattern", default="**/*.html")
    arguments = parser.parse_args()
    run = Run()
    for folder in arguments.folders:
        run.read_site(folder, arguments.pattern)
    if not run.counts["pages"]:
        parser.error("no pages found")
    print(", ".join(f"{count:,} {name}" for name, count in run.counts.items()))
    for stage, seconds in (*run.seconds.items(), ("total", sum(run.seconds.values()))):
        print(f"{stage:24}{seconds / run.counts['pages'] * 1000:.2f} ms a page")
    print(f"taken for spam or a wall: {len(run.accused)}", *run.accused, sep="\n")
    return bool(run.accused)


if __name__ == "__main__":
    sys.exit(main())
