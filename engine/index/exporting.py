"""Writes every record of the index, a few at a time. A file is replaced only by a whole export."""

import gzip
import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, cast

import msgspec

from engine.errors import PardosaError
from engine.index import reading, schema
from engine.index.cluster import Cluster
from engine.index.quoting import Quoting
from engine.index.stored_form import from_source
from pipelines.model import Record

FORMATS = {"jsonl": lambda record: msgspec.json.encode(record) + b"\n", "soif": lambda record: summary(record)}


def export(cluster: Cluster, path: Path | None, form: str, *, private: bool) -> Counter[bool]:
    """Writes to standard output if there is no path. Returns how many records the index holds, by `private`."""
    if schema.behind(cluster, cluster.index) is not None:
        reading.refresh(cluster, cluster.index)
        if reading.count(cluster, cluster.index):
            return _write(cluster, path, form, private)
    raise PardosaError(f"the index {cluster.index} holds no pages, so there is nothing to export")


def _write(cluster: Cluster, path: Path | None, form: str, private: bool) -> Counter[bool]:
    counts: Counter[bool] = Counter()
    try:
        with _opened(path) as output:
            for hits in reading.scan(cluster, cluster.index, True):
                records = [from_source(hit["_source"]) for hit in hits]
                counts.update(record.private for record in records)
                output.write(b"".join(FORMATS[form](record) for record in records if private or not record.private))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise PardosaError(f"cannot write {path or 'the export'}: {error.strerror}") from None
    return counts


@contextmanager
def _opened(path: Path | None) -> Iterator[IO[bytes]]:
    if path is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with ExitStack() as stack:
        is_stream = path.exists() and not path.is_file()  # Such as a named pipe.
        output = stack.enter_context(path.open("wb") if is_stream else _replacing(path.resolve()))
        if path.suffix == ".gz":
            output = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", compresslevel=3, fileobj=output)))
        yield output


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """Only its owner can read the new file, since it may hold private pages."""
    with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name[:100]}.", delete=False) as draft:
        try:
            yield draft
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def summary(record: Record) -> bytes:
    """SOIF cannot say what a page asks not to be shown, or until when, so that is left out."""
    if record.unavailable_after and record.unavailable_after <= datetime.now(UTC):
        return b""
    shown = Quoting(msgspec.to_builtins(record)).field
    attributes = {
        "Type": record.content_type,
        "Update-Time": round(record.fetched_at.timestamp()),
        "Last-Modification-Time": (dated := record.modified_at or record.published_at) and round(dated.timestamp()),
        "Gatherer-Name": "Pardosa",
        "File-Size": record.size,
        "Title": record.title,
        "Author": record.author,
        "Language": record.language,
        "Description": shown("summary"),
        "Headings": "\n".join(shown("headings") or ()),
        "Keywords": "\n".join(dict.fromkeys([*record.meta_keywords, *(shown("weighty_words") or ())])),
        "URL-References": "\n".join(record.links),
        "Full-Text": shown("body"),
    }
    # Each value follows its size in bytes, so nothing in it needs escaping.
    values = ((name.encode(), str(value).encode()) for name, value in attributes.items() if value)
    lines = b"".join(b"%b{%d}:\t%b\n" % (name, len(value), value) for name, value in values)
    return b"@FILE { %b\n%b}\n" % (record.url.encode(), lines)
