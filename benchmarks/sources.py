"""Each source's throughput through `pardosa crawl`, from a real server on loopback, and the deep web's coverage.

    python -m benchmarks.sources --shared PATH [NAME...]

The records are SciFact's abstracts. Times are those of the whole command, with no delay and one request at a time.
The exit status is 1 if a source loses a record, or if a catalogue that pages its results is covered below 90%.
"""

import argparse
import gzip
import json
import resource
import secrets
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl

from msgspec.structs import replace

from benchmarks.source_catalogue import FormSite, Habits
from benchmarks.source_repository import Catalogue, Work
from benchmarks.source_servers import Gophernicus, Inetd, Sn, Vsftpd
from engine import config as configuration
from engine.index import reading
from engine.index.cluster import connect

Records = Sequence[tuple[str, str]]
_TARGET = 0.9
_CATALOGUES = {
    "pages of 10": Habits(pages=True),
    "pages of 10, titles only": Habits(pages=True, titles_only=True),
    "first 25 only": Habits(size=25),
    "best 10 only": Habits(ranked=True),
    "first 10 only, and a menu": Habits(menu=True),
}


class Run(NamedTuple):
    documents: int
    seconds: float
    cpu_seconds: float


@contextmanager
def _web(answer: Callable[[str], str | bytes | None]) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            body = answer(self.path) or b""
            body = body.encode() if isinstance(body, str) else body
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@contextmanager
def _files(server: Inetd, records: Records) -> Iterator[str]:
    with server:
        for number, (title, text) in enumerate(records):
            server.write(f"{number // 200}/{number}.txt", f"{title}\n\n{text}\n")
        yield server.url


def _messages(records: Records) -> Iterator[bytes]:
    for number, (title, text) in enumerate(records):
        headers = f"From: a@example.org\nSubject: {title}\nMessage-ID: <{number}@example.org>"
        yield f"{headers}\nContent-Type: text/plain; charset=utf-8\n\n{text}\n".encode()


@contextmanager
def _nntp(records: Records) -> Iterator[str]:
    with Sn() as server:
        server.post("sci.med", _messages(records))
        yield f"{server.url}sci.med"


@contextmanager
def _mbox(records: Records) -> Iterator[str]:
    archive = b"".join(b"From a@example.org Tue Mar  3 10:00:00 1998\n%s\n" % each for each in _messages(records))
    with _web({"/list.mbox.gz": gzip.compress(archive)}.get) as origin:
        yield f"{origin}/list.mbox.gz"


@contextmanager
def _aliweb(records: Records) -> Iterator[str]:
    """Its pages are closed to robots, so that this times the descriptions."""
    index = "\n".join(
        f"Template-Type: DOCUMENT\nTitle: {title}\nURI: /closed/{number}\nDescription: {' '.join(text.split())}\n"
        for number, (title, text) in enumerate(records)
    )
    with _web({"/site.idx": index, "/robots.txt": "User-agent: *\nDisallow: /closed/"}.get) as origin:
        yield f"{origin}/site.idx"


@contextmanager
def _oai(records: Records) -> Iterator[str]:
    fields = (
        {"title": title, "description": text, "identifier": f"doi:10.1234/{at}"}
        for at, (title, text) in enumerate(records)
    )
    catalogue = Catalogue(
        {f"oai:test:{at}": Work(each, datetime(2020, 1, 1, tzinfo=UTC)) for at, each in enumerate(fields)}
    )
    with _web(lambda path: catalogue.answer(dict(parse_qsl(path[5:]))) if path[:4] == "/oai" else None) as origin:
        yield f"{origin}/oai"


_SOURCES: dict[str, Callable[[Records], AbstractContextManager[str]]] = {
    "ftp": lambda records: _files(Vsftpd(), records),
    "gopher": lambda records: _files(Gophernicus(), records),
    "nntp": _nntp,
    "mbox": _mbox,
    "aliweb": _aliweb,
    "oai": _oai,
}


def crawl(seed: str, probes: int = 0) -> Run:
    base = configuration.load()
    with tempfile.TemporaryDirectory() as home:
        config = replace(
            base,
            elasticsearch_servers=base.elasticsearch_servers or tuple(connect(base, print).servers),
            elasticsearch_index=f"sources-{secrets.token_hex(4)}",
            pardosa_home=home,
            download_delay=0,
        )
        Path(home, "pardosa.toml").write_text(f'[[site]]\nseeds = "{seed}"\nprobes = {probes}')
        cluster, command = connect(config), [sys.executable, "-m", "engine.commands", "crawl"]
        started, before = time.monotonic(), _children_cpu()
        try:
            subprocess.run(command, cwd=home, env=configuration.as_environment(config), check=True, capture_output=True)
            return Run(reading.count(cluster, cluster.index), time.monotonic() - started, _children_cpu() - before)
        finally:
            for name in cluster.request("GET", f"/{cluster.index}*/_alias"):
                cluster.request("DELETE", f"/{name}")


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shared", type=Path, required=True)
    parser.add_argument("--records", type=int, default=2000)
    parser.add_argument("names", nargs="*", default=[*_SOURCES, "forms"], help=f"of {', '.join(_SOURCES)}, forms")
    arguments = parser.parse_args()
    lines = (arguments.shared / "data/scifact/docs.jsonl").read_text().splitlines()[: arguments.records]
    records = [(each["title"], each["text"]) for each in map(json.loads, lines)]
    failed = False
    for name in (name for name in arguments.names if name != "forms"):
        with _SOURCES[name](records) as seed:
            run = crawl(seed)
        failed |= run.documents < len(records)
        rates = (
            f"{run.documents / run.seconds:6.0f} a second, {1000 * run.cpu_seconds / run.documents:.2f} ms of CPU each"
        )
        print(f"{name:<8}{run.documents:7,} documents in {run.seconds:5.1f} s: {rates}", flush=True)
    for name, habits in _CATALOGUES.items() if "forms" in arguments.names else ():
        site = FormSite(records, habits)
        with _web(site.answer) as origin:
            run = crawl(f"{origin}/", len(records) // 4)
        share = (run.documents - 1) / len(records)
        failed |= habits.pages and not habits.titles_only and share < _TARGET
        print(f"forms, {name:<26}{share:7.1%} found with {site.probes} probes in {run.seconds:.1f} s", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
