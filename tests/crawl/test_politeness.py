import time
from email.utils import formatdate
from itertools import pairwise

import pytest

from tests.support.commands import crawl, pardosa, start, wait_for
from tests.support.sites import Reply, hub, page, redirect
from tests.support.state import let_days_pass, outcomes


def shortest_gap(site):
    return min(later.at - earlier.at for earlier, later in pairwise(site.hits))


def test_no_host_is_asked_sooner_than_its_delay_or_for_what_robots_forbids(serve, config):
    def drop(request):
        return None

    pages = hub(3) | {
        "/p0": page("p0", "/secret/a", "/hop", "/flaky", "/drop"),
        "/hop": redirect("/secret/b"),
        "/drop": drop,
    }
    pages |= {"/flaky": Reply(status=500), "/robots.txt": "User-agent: *\nDisallow: /secret/"}
    site = serve(pages)
    slower = serve(
        hub(3) | {"/robots.txt": "User-agent: *\nDisallow: /\n\nUser-agent: Pardosa\nCrawl-delay: 0.5\nDisallow: /p1"}
    )
    crawl(site.url, slower.url, DOWNLOAD_DELAY=0.3, RETRY_TIMES=1)
    assert shortest_gap(site) >= 0.3
    assert shortest_gap(slower) >= 0.5
    assert not [path for path in site.requested if path.startswith("/secret/")]
    assert site.requested.count("/drop") == 2
    assert set(slower.requested) == {"/", "/p0", "/p2"}
    assert "pardosa" in site.hits[0].headers["User-Agent"]


def test_the_delay_holds_across_a_kill_and_a_restart(serve, indexed):
    site = serve({"/": page("home"), "/robots.txt": "User-agent: *\nCrawl-delay: 3"})
    process = start("pardosa", "crawl", site.url)
    wait_for(lambda: site.requested)
    process.kill()
    process.communicate()
    crawl()
    assert shortest_gap(site) >= 3
    assert indexed(site).keys() == {"/"}


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_pauses_the_whole_host(serve, indexed, as_date):
    site = serve(hub(3))

    def busy_once(request):
        site.pages["/p0"] = page("p0")
        return Reply(status=429, headers={"Retry-After": formatdate(time.time() + 3, usegmt=True) if as_date else "2"})

    site.pages["/p0"] = busy_once
    crawl(site.url)
    refused = next(number for number, hit in enumerate(site.hits) if hit.path == "/p0")
    assert site.hits[refused + 1].at - site.hits[refused].at >= 2
    assert len(indexed(site)) == 4


def test_a_long_retry_after_ends_the_crawl_and_binds_the_next(serve, config):
    site = serve(hub(3) | {f"/p{n}": Reply(status=503, headers={"Retry-After": "7200"}) for n in range(3)})
    assert "asked us to wait" in crawl(site.url).stdout
    asked = len(site.hits)
    crawl(site.url, "--revisit", "all")
    assert (len(site.hits), len(site.requested)) == (asked, 2)


def test_errors_slow_the_host_down_and_then_stop_it(serve, config):
    site = serve(hub(40) | {f"/p{n}": Reply(status=503) for n in range(40)})
    assert "40 failed" in crawl(site.url, RETRY_TIMES=0).stdout
    failures = [hit.at for hit in site.hits if hit.path.startswith("/p")]
    assert len(failures) == 8
    assert [b - a >= least for (a, b), least in zip(pairwise(failures), (0.25, 0.5, 1, 2), strict=False)] == [True] * 4


def test_an_unreachable_robots_file_keeps_us_out_and_a_missing_one_lets_us_in(serve, indexed):
    elsewhere = serve({"/": page("elsewhere"), "/rules": "User-agent: *\nDisallow: /p0"})
    replies = {
        "failing": Reply(status=500),
        "throttled": Reply(status=429),
        "hanging": Reply(wait=3),
        "denied": Reply(status=403),
        "oversize": "User-agent: *\nDisallow: /p0\n" + "# filler\n" * 200_000,
        "redirected": redirect(f"{elsewhere.url}rules"),
        "legacy": Reply("User-agent: *\nDisallow: /Приват\n".encode("cp1251")),
    }
    sites = {name: serve(hub(1) | {"/robots.txt": reply}) for name, reply in replies.items()}
    crawl(elsewhere.url, *(site.url for site in sites.values()), DOWNLOAD_TIMEOUT=1, RETRY_TIMES=0, status=1)
    assert {name: site.requested for name, site in sites.items()} == {
        **{name: [] for name in ("failing", "throttled", "hanging")},
        **{name: ["/"] for name in ("oversize", "redirected")},
        **{name: ["/", "/p0"] for name in ("denied", "legacy")},
    }
    assert outcomes()[sites["failing"].url] == "server error"


def test_a_slow_host_never_holds_up_the_others(serve, indexed):
    quick = serve(hub(60))

    def only_after_the_quick_host(request):
        wait_for(lambda: len(quick.requested) == 61, seconds=30)
        return page(request.path)

    slow = serve(hub(300) | dict.fromkeys((f"/p{n}" for n in range(300)), only_after_the_quick_host))
    quick.pages["/"] = lambda request: wait_for(lambda: len(slow.requested) > 8) and hub(60)["/"]
    assert "0 failed" in crawl(slow.url, quick.url, CONCURRENT_REQUESTS_PER_DOMAIN=8, RETRY_TIMES=0).stdout
    assert len(indexed()) == 362


@pytest.mark.parametrize(("days", "expected"), [(1 / 24, "r/s0"), (1.01, "r/rs")])
def test_a_slow_hosts_turns_do_not_all_go_on_its_robots_file(serve, config, days, expected):
    site = serve(hub(1) | {"/robots.txt": "User-agent: *\nCrawl-delay: 600"})
    for turn in range(4):
        start("pardosa", "crawl", site.url).communicate()
        assert len(site.hits) == turn + 1
        let_days_pass(days)
    names = {"/robots.txt": "r", "/": "/", "/sitemap.xml": "s", "/p0": "0"}
    assert "".join(names[hit.path] for hit in site.hits) == expected


def test_a_host_that_its_crawl_delay_parks_has_its_robots_file_read_daily(serve, indexed):
    site = serve(hub(1) | {"/robots.txt": "User-agent: *\nCrawl-delay: 86400000"})
    crawl(site.url, status=1)
    let_days_pass(1.01)
    crawl(status=1)
    site.pages["/robots.txt"] = ""
    crawl(status=1)
    assert [hit.path for hit in site.hits] == ["/robots.txt"] * 2
    let_days_pass(1.01)
    crawl()
    assert indexed(site).keys() == {"/", "/p0"}


def test_the_operator_need_not_wait_a_day_for_a_parked_host(serve, indexed):
    site = serve(hub(0) | {"/robots.txt": "User-agent: *\nCrawl-delay: 86400000"})
    crawl(site.url, status=1)
    site.pages["/robots.txt"] = ""
    assert "Added" in pardosa("submit", site.url).stdout
