import gzip
import hashlib
import os
import shutil
import signal
import time
from datetime import datetime
from email.utils import formatdate
from pathlib import Path

import pipelines
from engine.frontier.database import Database
from engine.reports.updates import recent_runs
from tests.support.commands import crawl, pardosa, recrawl, start, wait_for, why
from tests.support.proxy import Relay
from tests.support.sites import Reply, hub, page, prose, redirect
from tests.support.state import let_days_pass

XML = {"Content-Type": "application/xml"}


def sitemap(site, **lastmods):
    entries = "".join(
        f"<url><loc>{site.url}{path}</loc><lastmod>{day}</lastmod></url>" for path, day in lastmods.items()
    )
    return f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</urlset>'


def test_nothing_is_fetched_before_it_is_due_and_the_update_report_counts_each_kind(serve, indexed, config):
    site = serve(hub(5))
    crawl(site.url)
    site.hits.clear()
    crawl(site.url)
    assert site.hits == []
    site.pages |= {"/p0": page("topicp0", "/new", text="fresh words"), "/new": page("new"), "/p1": Reply(status=410)}
    site.pages["/p2"] = Reply(status=403)
    let_days_pass(2)
    assert "1 added, 1 changed, 3 unchanged, 1 removed, 1 failed" in crawl().stdout
    assert all("If-None-Match" in hit.headers for hit in site.hits if hit.path.startswith("/p"))
    assert "fresh words" in indexed(site)["/p0"]["body"]
    assert indexed(site)["/p0"]["anchors"] == ["more"]
    assert [run.pages for run in recent_runs(Database(config), 9)] == [6, 6, 6]
    assert why(f"{site.url}p0")["next_due_at"] < why(f"{site.url}p3")["next_due_at"]


def test_an_unchanged_page_costs_no_write_even_if_its_footers_clock_moved(serve, config, server_url):
    def with_clock(html):
        return lambda request: Reply(
            f"{html}<div>Page made at {time.strftime('%H:%M:%S')} in {time.time() % 1:.4f} s</div>"
        )

    dated = Reply(page("dated"), headers={"ETag": None, "Last-Modified": "Mon, 02 Mar 2020 10:00:00 GMT"})
    site = serve({path: with_clock(html) for path, html in hub(8).items()} | {"/p7": dated})
    crawl(site.url)
    with Relay(server_url) as relay:
        assert "9 unchanged" in recrawl(ELASTICSEARCH_SERVERS=relay.url).stdout
    assert relay.bulks == []
    assert [hit.headers.get("If-Modified-Since") for hit in site.hits if hit.path == "/p7"] == [
        None,
        dated.headers["Last-Modified"],
    ]


def test_the_link_pass_rewrites_only_pages_whose_signals_changed(serve, indexed):
    site = serve(hub(20) | {"/p3": page("p3") + '<a href="http://elsewhere.example/x">far away</a>'})
    crawl(site.url)
    site.pages["/p0"] = (
        page("topicp0") + "<p>See <a href=/p1>the wolf spider</a> for a longer account of the matter.</p>"
    )
    assert " 1 rewritten by the link pass" in recrawl().stdout
    assert sorted(indexed(site)["/p1"]["anchors"]) == ["more", "the wolf spider"]
    assert indexed(site)["/p1"]["rank"] > indexed(site)["/p2"]["rank"]
    assert "elsewhere.example/x" in pardosa("search", "--linked", "far away").stdout


def test_sitemaps_and_feeds_bring_unlinked_pages_and_a_newer_lastmod_brings_a_visit(serve, indexed):
    site = serve({f"/docs/{name}": page(name) for name in ("a", "b", "c", "d", "e")} | {"/blog/x": page("x")})
    index = f"<sitemapindex><sitemap><loc>{site.url}maps/one.xml.gz</loc></sitemap></sitemapindex>"
    site.pages |= {
        "/docs/": page("home", head='<link rel="alternate" type="application/rss+xml" href="/feed">'),
        "/robots.txt": f"Sitemap: {site.url}index.xml\nSitemap: /list.txt",
        "/index.xml": Reply(index, headers=XML),
        "/maps/one.xml.gz": Reply(gzip.compress(sitemap(site, **{"docs/a": "2020-01-01"}).encode())),
        "/list.txt": Reply(f"{site.url}docs/b\n{site.url}blog/x\n", headers={"Content-Type": "text/plain"}),
        "/sitemap.xml": Reply(sitemap(site, **{"docs/c": "2020-01-01", "docs/e": "2020-01-01"}), headers=XML),
        "/feed": Reply(
            f"<rss version='2.0'><channel><item><link>{site.url}docs/d</link></item></channel></rss>", headers=XML
        ),
    }
    crawl(f"{site.url}docs/")
    assert indexed(site).keys() == {f"/docs/{name}" for name in ("", "a", "b", "c", "d", "e")}
    site.pages["/sitemap.xml"].body = sitemap(site, **{"docs/c": "2020-02-02", "docs/e": "2020-01-01"})
    site.hits.clear()
    let_days_pass(0.2)
    crawl()
    assert [path for path in site.requested if path.startswith("/docs/")] == ["/docs/c"]


def test_a_page_that_leaves_the_sitemap_and_answers_404_is_removed(serve, indexed):
    site = serve({"/": page("home"), "/a": page("a")})
    site.pages["/sitemap.xml"] = Reply(sitemap(site, a="2001-01-01"), headers=XML)
    crawl(site.url)
    del site.pages["/a"]
    site.pages["/sitemap.xml"].body = sitemap(site)
    for _ in range(2):
        assert "/a" in indexed(site)
        let_days_pass(8)
        crawl()
    assert indexed(site).keys() == {"/"}


def test_submit_makes_a_page_searchable_with_no_crawl_running(serve, indexed):
    site = serve({"/": page("home", "/other"), "/old": redirect("/new"), "/new": page("new"), "/other": page("other")})
    assert "Added" in pardosa("submit", site.url).stdout
    assert indexed(site).keys() == {"/"}
    site.pages["/"] = page("Renamed", text=prose("rewritten"))
    assert "Already known, and refreshed: changed" in pardosa("submit", site.authority).stdout
    assert indexed(site)["/"]["title"] == "Renamed"
    assert f"searchable as {site.url}new" in pardosa("submit", f"{site.url}old").stdout
    assert "not found" in pardosa("submit", f"{site.url}nothing", status=1).stderr
    assert "/other" not in site.requested


def test_a_continuous_crawl_takes_submissions_first_follows_changes_and_obeys_sigterm(serve, indexed, cluster):
    site, small = serve(hub(400) | {"/unlinked": page("unlinked")}), serve({"/": page("small", "/s"), "/s": page("s")})
    process = start("pardosa", "crawl", site.url, small.url, "--forever", "-s", "DOWNLOAD_DELAY=0.3")
    wait_for(lambda: len(site.requested) > 3)
    pardosa("submit", f"{site.url}unlinked")
    assert "/unlinked" in indexed(site)
    assert len(site.requested) < 300
    pardosa("remove", site.authority)
    small.pages["/s"] = Reply(status=410)
    let_days_pass(2)
    wait_for(lambda: indexed().keys() == {small.url})
    process.send_signal(signal.SIGTERM)
    assert "Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == 0


def test_a_page_goes_when_its_unavailable_after_passes_although_it_has_not_changed(serve, indexed):
    site, end = serve(hub(3)), time.time() + 3600
    site.pages["/p0"] = page(
        "offer", head=f'<meta name=robots content="unavailable_after: {formatdate(end, usegmt=True)}">'
    )
    crawl(site.url)
    assert abs(datetime.fromisoformat(why(f"{site.url}p0")["next_due_at"]).timestamp() - end) < 2
    # The server still says 304, and only the clock has moved on.
    site.pages["/p0"] = Reply(
        page("offer", head='<meta name=robots content="unavailable_after: 2020-01-01">'),
        headers={"ETag": f'"{hashlib.md5(site.pages["/p0"].encode()).hexdigest()}"'},
    )
    let_days_pass(0.1)
    assert "1 removed" in crawl().stdout
    assert indexed(site).keys() == {"/", "/p1", "/p2"}


def test_a_record_is_rebuilt_when_its_sites_selectors_change(serve, indexed):
    site = serve({"/": page("home") + "<nav id=menu>zanzibar</nav>"})
    Path("pardosa.toml").write_text(f'[[site]]\nseeds = "{site.url}"\n')
    crawl()
    assert "zanzibar" in indexed(site)["/"]["boilerplate"]
    Path("pardosa.toml").write_text(f'[[site]]\nseeds = "{site.url}"\nignore = "#menu"')
    crawl()
    assert "zanzibar" not in str(indexed(site))


def test_a_record_is_rebuilt_once_when_the_extraction_code_changes(serve, indexed, tmp_path, monkeypatch):
    site = serve(hub(2))
    crawl(site.url)
    shutil.copytree(Path(pipelines.__file__).parent, tmp_path / "newer/pipelines")
    with (tmp_path / "newer/pipelines/extractors/record.py").open("a") as source:
        source.write("\nFIRST_LINES = 1\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "newer"), prepend=os.pathsep)
    for is_conditional in (False, True):
        site.hits.clear()
        recrawl()
        assert {"If-None-Match" in hit.headers for hit in site.hits if hit.path.startswith("/p")} == {is_conditional}
    assert {len(record["first_lines"]) for record in indexed(site).values()} == {1}


def test_a_page_with_no_date_of_its_own_takes_that_of_its_sitemap(serve, indexed):
    site = serve({"/": page("home"), "/listed": page("listed")})
    entry = f"<url><loc>{site.url}listed</loc><lastmod>2021-03-04</lastmod></url>"
    site.pages["/sitemap.xml"] = Reply(f"<urlset>{entry}</urlset>", headers={"Content-Type": "application/xml"})
    crawl(site.url)
    assert indexed(site)["/listed"]["modified_at"].startswith("2021-03-04")
