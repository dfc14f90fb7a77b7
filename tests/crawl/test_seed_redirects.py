from itertools import pairwise

import pytest

from engine.outcomes import Outcome
from engine.schedule import landings
from engine.schedule.scope import Scope, Seed
from tests.support.commands import crawl, recrawl
from tests.support.sites import Reply, page, redirect

FORM = '<title>Sign in</title><h1>Sign in</h1><form><input name=u><input type=password></form><a href="/help">Help</a>'


def elsewhere(serve, front):
    """A seed must name a loopback host before it may be asked at all, so each has a small site of its own."""
    site = serve({"/named/": page(f"named{id(front)}"), "/help": page("help"), "/listed": page("listed")})
    sitemap = Reply(f"<urlset><url><loc>{site.url}listed</loc></url></urlset>", headers={"Content-Type": "text/xml"})
    site.pages["/sitemap.xml"], site.otherwise = sitemap, front
    return site


def test_a_sign_on_host_never_comes_into_scope_and_a_new_home_does(serve, indexed):
    by_form, by_url = elsewhere(serve, FORM), elsewhere(serve, page("Choose your institution", "/help"))
    by_status, new_home = elsewhere(serve, Reply(status=401)), elsewhere(serve, page("moved here", "/help"))
    targets = [by_form.url, f"{by_url.url}go?SAMLRequest=abc", by_status.url, new_home.url]
    sites = [serve({"/": redirect(target)}) for target in targets]
    named = [f"{it.url}named/" for it in (by_form, by_url, by_status, new_home)]
    said = crawl(*(site.url for site in sites), *named, status=1).stderr
    assert said.count("Give the site a login") == 2
    recrawl()
    for host in (by_form, by_url, by_status):
        assert indexed(host).keys() == {"/named/"} and not {"/help", "/listed"} & set(host.requested)
    assert indexed(new_home).keys() == {"/named/", "/", "/help", "/listed"}


def test_only_the_host_where_the_hops_end_in_a_page_joins_the_scope():
    seed = Seed("http://example.org/", scope="domain")
    hops = [seed.url, "https://www.example.org/", "https://relay.example.net/", "https://example.com/"]
    for source, target in pairwise(hops):
        seed = landings.after_redirect(seed, source, target, Outcome.MOVED, had_page=False)

    def covered():
        return [isinstance(Scope([seed]).decide(f"{hop}a"), Seed) for hop in hops]

    assert covered() == [True, True, False, False]
    seed = landings.after_answer(seed, hops[-1], Outcome.ADDED)
    assert covered() == [True, True, False, True]


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("https://cas.example.org/cas/login?service=https%3A%2F%2Fexample.org%2F", True),
        ("https://login.example.com/common/oauth2/authorize", True),
        ("https://id.example.com/authorize?client_id=a&redirect_uri=b", True),
        ("https://example.org/wp-login.php", True),
        ("https://cas.example.org/", False),
        ("https://example.com/blogin/?from=example.org", False),
        ("https://sso.org/", False),
    ],
)
def test_a_sign_on_url(target, expected):
    assert landings.is_sign_on(target, "https://example.org/") is expected
    assert bool(landings.without_sign_on(Seed("https://example.org/", landings=(target,))).landings) is not expected
