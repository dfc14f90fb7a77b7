import asyncio
import json
from contextlib import suppress

import psutil
import pytest

from engine.visits.parser_pool import ParserPool
from pipelines.extractors.content import UnreadableError
from pipelines.extractors.formats import identify
from tests.documents import makers
from tests.documents.makers import FORMATS
from tests.documents.processes import is_alive
from tests.support.commands import crawl, pardosa, recrawl, start, wait_for, why
from tests.support.sites import Reply, page, prose


def file(body, header="application/octet-stream"):
    return Reply(body, headers={"Content-Type": header})


def found(site, *query):
    results = json.loads(pardosa("search", *query, "--json").stdout)["results"]
    return {result["url"].removeprefix(site.origin) for result in results}


def test_documents_from_seed_to_result_and_through_a_change_and_a_deletion(serve, indexed):
    site = serve({"/beyond": page("beyond")})

    def report(kind, text="they hunt on foot"):
        return file(FORMATS[kind](f"The {kind} report", "Habits", f"{text} {prose(kind, 8)}.", f"{site.url}beyond"))

    reports = {f"/report.{kind}": report(kind) for kind in FORMATS}
    reports["/report.docx"].headers["Content-Type"] = "application/zip"
    reports["/report.pdf"].headers["Content-Type"] = "image/jpeg"
    failures = {
        "/payroll.pdf": ("encrypted", makers.locked(reports["/report.pdf"].body, "secret")),
        "/ledger.pdf": ("scanned", makers.scanned_pdf()),
        "/minutes.docx": ("damaged", reports["/report.docx"].body[:700]),
    }
    site.pages |= reports | {path: file(body) for path, (_, body) in failures.items()}
    site.pages["/"] = page("home", *reports, *failures) + '<a href="/ledger.pdf">parish accounts</a>'
    crawl(site.url)
    assert found(site, '"hunt on foot"') == reports.keys()
    assert found(site, "author:office type:pptx") == {"/report.pptx"}
    assert "Read on" in indexed(site)["/beyond"]["anchors"]
    for path, (reason, _) in failures.items():
        assert reason in json.dumps(why(site.origin + path))
    assert found(site, "title:payroll") == {"/payroll.pdf"}
    assert "/ledger.pdf" in found(site, "parish accounts type:pdf")

    site.pages |= {"/report.pdf": report("pdf", "they carry their young"), "/report.odt": Reply(status=410)}
    site.pages["/report.epub"] = file(reports["/report.epub"].body[:300])  # A broken upload keeps the last good copy.
    site.pages["/payroll.pdf"] = report("pdf", "it is unlocked now")
    recrawl()
    assert found(site, "unlocked") == {"/payroll.pdf"}
    assert found(site, '"carry their young"') == {"/report.pdf"}
    assert found(site, '"hunt on foot"') == reports.keys() - {"/report.pdf", "/report.odt"}


def test_an_unreadable_file_keeps_its_name_in_the_index_for_as_long_as_it_is_served(serve, indexed):
    site = serve({"/": page("home", "/old%20ledger.pdf"), "/old%20ledger.pdf": file(makers.scanned_pdf())})
    crawl(site.url)
    first = indexed(site)["/old%20ledger.pdf"]
    assert (first["title"], first["body"]) == ("old ledger.pdf", "")
    for _ in range(5):
        recrawl(PARDOSA_RETIRE_DAYS=0)
    assert indexed(site)["/old%20ledger.pdf"] == first
    assert "by its name alone" in why(first["url"])["summary"]


@pytest.mark.parametrize(
    ("limits", "reason"), [({"seconds": 0.5}, "more than 0.5 s"), ({"memory": 200 * 2**20}, "200 MiB of memory")]
)
def test_a_ruinous_file_fails_alone(limits, reason):
    good = identify("https://example.org/a", makers.pdf("Good", "Habits", "They hunt.", "b"), "")
    ruinous = identify("https://example.org/b", makers.ruinous_pdf(), "")

    async def read_all():
        pool = ParserPool(**limits)
        return await asyncio.gather(*map(pool.read, [ruinous, good, ruinous, good]), return_exceptions=True)

    results = asyncio.run(read_all())
    assert all(isinstance(result, UnreadableError) and reason in str(result) for result in results[::2]), results
    assert [result.title for result in results[1::2]] == ["Good", "Good"]


def test_a_worker_starts_with_the_first_document_and_does_not_outlive_a_killed_crawl(serve, indexed):
    before = []

    def workers():
        with suppress(psutil.Error):  # Scrapy runs short commands of its own as it starts.
            return [it for it in psutil.Process(process.pid).children() if "parser_process" in " ".join(it.cmdline())]

    def document(_request):
        before.extend(workers())
        return file(makers.ruinous_pdf())

    site = serve({"/": page("home", "/big.pdf"), "/big.pdf": document})
    process = start("pardosa", "crawl", site.url)
    try:
        (worker,) = wait_for(workers)
        wait_for(lambda: worker.memory_info().rss > 100 * 2**20)
        worker_memory = []
    finally:
        process.kill()
    wait_for(lambda: not is_alive(worker) or worker_memory.append(worker.memory_info().rss))
    assert not before
    assert max(worker_memory, default=0) < 700 * 2**20  # It did not run on to its own limit.
    process.communicate()
