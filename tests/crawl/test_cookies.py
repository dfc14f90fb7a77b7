import asyncio
from itertools import pairwise
from pathlib import Path
from urllib.parse import quote, unquote

from scrapy.http import Response

from engine.fetch import cookies
from tests.support.commands import crawl, recrawl
from tests.support.sites import Reply, hub, page
from tests.support.state import outcomes

SET = {"Set-Cookie": "ok=1; Path=/"}


def checking(serve, pages, bounce, **open_pages):
    """A site that shows its pages only to a client with the cookie."""

    def guarded(reply):
        return lambda request: reply if "ok=1" in request.headers.get("Cookie", "") else bounce(request.path)

    return serve({path: guarded(reply) for path, reply in pages.items()} | open_pages)


def to(target, headers=None, status=302):
    return Reply(status=status, headers={"Location": target} | (headers or {}))


def test_every_kind_of_cookie_check_is_passed_at_the_hosts_pace_and_again_in_the_next_crawl(serve, config):
    rules = {"/robots.txt": "User-agent: *\nDisallow: /p1"}
    itself = checking(serve, hub(3) | rules, lambda path: to(path, SET))
    permanent = checking(serve, hub(2), lambda path: to(path, SET, 301))
    set_first = checking(serve, hub(2), lambda path: to(f"/test{path}", SET))
    set_first.otherwise = lambda request: to(request.path[5:]) if request.path[:5] == "/test" else Reply(status=404)
    set_there = checking(serve, hub(2), lambda path: to(f"/gate?next={quote(path)}"))
    set_there.otherwise = lambda request: (
        to(unquote(request.path[11:]), SET) if "gate" in request.path else Reply("", 404)
    )
    no_sign = checking(serve, hub(2), lambda path: to("/gate"), **{"/gate": to("/", SET)})
    by_front = checking(serve, hub(2), lambda path: Reply(status=403), **{"/": Reply(hub(2)["/"], headers=SET)})
    never = serve({"/": to("/", SET)})
    sites = (itself, permanent, set_first, set_there, no_sign, by_front)
    assert "redirects to itself" in crawl(never.url, *(it.url for it in sites), DOWNLOAD_DELAY=0.1, status=1).stderr
    added = [sorted(path for path, it in outcomes(site).items() if path[0] == "/" and it == "added") for site in sites]
    assert added == [["/", "/p0", "/p2"]] + [["/", "/p0", "/p1"]] * 5
    assert itself.requested.count("/p0") == 1 and len(never.requested) == 2
    assert all(b.at - a.at >= 0.1 for site in sites for a, b in pairwise(site.hits))
    recrawl()
    assert {outcomes(site)[path] for site in sites for path in ("/", "/p0")} == {"unchanged"}


def test_a_cookie_stays_with_its_host_and_its_login_and_a_preference_is_not_kept(serve, indexed):
    def echo(request):
        return page(request.path, text=f"sent {request.headers.get('Cookie')}")

    def members(request):
        has_it = "member=1" in request.headers["Cookie"]
        return page("staff", "/later") if has_it else to(request.path, {"Set-Cookie": "member=1; Path=/"})

    other = serve({"/": echo})
    site = serve({"/": page("home", "/de", "/staff/"), "/de": to("/after", {"Set-Cookie": "lang=de; Path=/"})})
    site.pages |= {"/staff/": members, "/after": page("after", "/last"), "/last": echo, "/later": echo}
    tables = f'seeds = ["{site.url}", "{other.url}"]', f'seeds = "{site.url}staff/"\nlogin = {{ cookie = "key=k" }}'
    Path("pardosa.toml").write_text("".join(f"[[site]]\n{table}\n" for table in tables))
    crawl()
    found = indexed(site)
    assert found["/staff/"]["private"] and not found["/later"].get("private")
    assert all("sent None" in record["body"] for record in (found["/later"], found["/last"], indexed(other)["/"]))


def test_cookies_are_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(cookies, "MAX_HOSTS", 2)
    flood = ["ok=1", *(f"c{number}={'x' * 1000}" for number in range(100))]

    async def sent():
        kept, addresses = cookies.Cookies(), [f"http://{name}.example.org/" for name in "abc"]
        for url in addresses:
            kept.keep([Response(url, 302, {"Set-Cookie": flood})], {})
        kept.renew(Response(addresses[2], 200, {"Set-Cookie": ["ok=2", "new=1"]}), {})
        return [kept.add_to({}, url, {}, ()).get("Cookie") for url in addresses]

    oldest, flooded, renewed = asyncio.run(sent())
    assert oldest is None and "ok=1" in flooded and len(flooded) <= cookies.MAX_HOST_BYTES
    assert "ok=2" in renewed and "new=1" not in renewed
