import signal
from contextlib import contextmanager
from pathlib import Path

from tests.support.commands import crawl, pardosa, start, wait_for
from tests.support.sites import Reply, hub, page
from tests.support.state import outcomes
from tests.web.running import Server


def configure(*tables):
    Path("pardosa.toml").write_text("".join(f"[[site]]\n{table}\n" for table in tables))


@contextmanager
def continuous(*options):
    with Path("log").open("w") as log:
        process = start("pardosa", "crawl", "--forever", *options, stdout=log, stderr=log)
    try:
        yield Path("log")
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait(60)
    assert "Traceback" not in Path("log").read_text()


def test_a_crawl_beside_it_has_its_own_settings_counts_and_holds(serve, indexed):
    first, site = serve(hub(0)), serve(hub(30, "/q") | {"/": page("second", *(f"/q{n}" for n in range(30)))})
    configure(f'seeds = "{first.url}"')
    with continuous("-s", "USER_AGENT=background"):
        wait_for(lambda: first.requested)
        assert "31 added" in crawl(site.url, USER_AGENT="foreground").stdout
        site.pages |= {f"/q{n}": Reply(status=410) for n in range(2)}
        assert "29 unchanged, 2 removed" in crawl(site.url, "--revisit", "all", USER_AGENT="foreground").stdout
        site.pages |= {f"/q{n}": Reply(status=410) for n in range(30)}
        assert "Held: " in crawl(site.url, "--revisit", "all", USER_AGENT="foreground").stdout
        assert {hit.headers["User-Agent"] for hit in site.hits} == {"foreground"}
        pardosa("submit", site.url)
        assert site.hits[-1].headers["User-Agent"] == "background"


def test_a_mended_robots_file_is_read_for_the_operator_and_not_for_strangers(serve, config, tmp_path, indexed):
    site = serve(hub(2) | {"/robots.txt": "User-agent: *\nDisallow: /p"})
    failing = serve({"/robots.txt": Reply(status=500)})
    configure(f'seeds = ["{site.url}", "{failing.url}"]')
    server = Server(config, tmp_path, RETRY_TIMES="0")
    try:
        wait_for(lambda: outcomes(site).get("/p1", "queued") != "queued" and outcomes()[failing.url] != "queued")
        site.pages["/robots.txt"] = "User-agent: *\nDisallow: /p1"
        for url in (f"{site.url}p0", failing.url) * 2:
            assert not server.visitor().submit(url).json["searchable"]
        assert [sum(hit.path == "/robots.txt" for hit in it.hits) for it in (site, failing)] == [1, 1]
        assert server.operator().submit(f"{site.url}p0").json["searchable"]
        site.pages["/robots.txt"] = ""
        crawl(site.url, "--revisit", "all")
        assert indexed(site).keys() == {"/", "/p0", "/p1"}
    finally:
        server.stop()


def test_edits_of_the_sites_are_picked_up_and_a_faulty_one_changes_nothing(serve, indexed, monkeypatch):
    first, second = serve({"/": page("first")}), serve({"/": page("second")})
    closed = serve({"/": lambda request: page("closed") if request.headers["Cookie"] == "a=new" else Reply(status=401)})
    tables = [f'seeds = "{site.url}"' for site in (first, second, closed)]
    configure(tables[0])
    with continuous() as log:
        wait_for(lambda: first.requested)
        configure(tables[0], tables[1], tables[2] + '\nlogin = { cookie = "a=old" }')
        wait_for(lambda: second.requested and outcomes().get(closed.url) == "access denied")
        configure(tables[0] + '\nexclud = "/"')
        wait_for(lambda: "unknown key exclud" in log.read_text())
        pardosa("submit", second.url)
        configure(tables[0], tables[1], tables[2] + '\nlogin = { cookie = "a=new" }')
        wait_for(lambda: outcomes()[closed.url] == "added")
    assert "Not crawled" not in log.read_text()
    wait_for(lambda: indexed(closed))
    assert indexed(closed)["/"]["private"]


def test_only_the_commands_that_need_a_site_table_complain_of_it(serve, config, tmp_path):
    site, closed = serve({"/": page("wombat")}), serve({})
    unset = f'seeds = "{closed.url}"\nlogin = {{ username = "me", password = {{ env = "NOT_SET_ANYWHERE" }} }}'
    configure(unset)
    assert "NOT_SET_ANYWHERE, which is not set" in crawl(status=1).stderr
    crawl(site.url)
    configure(unset, f'seeds = "{site.url}"\nexclud = "/a"')
    assert "unknown key exclud" in crawl(status=1).stderr
    assert site.url in pardosa("search", "wombat").stdout
    server = Server(config, tmp_path)
    try:
        assert server.visitor().found("wombat") == [site.url]
        wait_for(lambda: all(word in server.log.read_text() for word in ("exclud", "NOT_SET_ANYWHERE")))
    finally:
        server.stop()
    assert not closed.hits
