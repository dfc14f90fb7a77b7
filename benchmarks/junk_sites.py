"""Made-up junk of each kind, and honest pages that look like it. Each case is a small site on loopback."""

import random
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

_KEYWORDS = "cheap flights hotels casino poker loans insurance pills watches replica mortgage bonus free best deals buy"
_NOINDEX = "<meta name=robots content=noindex>"
_FORM = "<form>Username <input name=u> Password <input type=password></form>"


class Case(NamedTuple):
    rule: str | None  # What should catch it. None for honest pages.
    pages: Mapping[str, str]  # The front page links to them all, or only to `entry`.
    entry: str | None = None
    endless: Callable[[str], str] | None = None  # Answers any other path, with 200.
    needs_login: bool = False


def page(title: str, text: str, *links: str, head: str = "") -> str:
    anchors = " ".join(f'<a href="{link}">more</a>' for link in links)
    return f"<!doctype html><title>{title}</title>{head}<h1>{title}</h1><p>{text}</p><p>{anchors}"


def _prose(topic: object, words: int = 60) -> str:
    chance = random.Random(str(topic))
    return " ".join("".join(chance.choices("bcdfglmnprst", k=3)) + chance.choice("aeiou") for _ in range(words))


def _numbered(*pages: str) -> dict[str, str]:
    return {f"/p{number}": html for number, html in enumerate(pages)}


def _clique(text: Callable[[int], str], *more: str) -> dict[str, str]:
    paths = [f"/p{number}" for number in range(20)]
    return {path: page(f"Page {number}", text(number), *paths, *more) for number, path in enumerate(paths)}


def _calendar(path: str) -> str:
    day = date.fromisoformat(path[-10:]) if path.startswith("/day/") else date(2020, 1, 1)
    return page(f"{day:%d %B %Y}", "Nothing is on.", *(f"/day/{day + timedelta(step)}" for step in (-1, 1)))


def _facets(path: str) -> str:
    query = path.partition("?")[2]
    choices = (f"/shop?{query}&{name}={value}" for name in "abcde" if f"&{name}=" not in query for value in "uvwxyz")
    return page("Shop", " ".join(random.Random(path).sample(["hat", "coat", "sock", "shirt"], 3)), *choices)


def cases() -> list[Case]:
    stuffed = page("Flights", "cheap flights to paris " * 40)
    days = [date(2020, 1, 1) + timedelta(number) for number in range(120)]
    names = _prose("names", 40).split()
    lookalikes = _numbered(
        page("Forbidden", "A novel by Ann Lee. On loan until May."),
        page("Printer error: Access denied", "Top up your print credit."),
        page("Gym", "Closed for maintenance."),
        page("Room 404", "Seats 30."),
        page("Sommerfest", "Anmeldung erforderlich."),
        page("Login", "Staff get their account from the library desk."),
        page("404 Not Found", "This status code means that the server has no such page."),
    )
    readings = {
        f"/{day}": page("Readings", f"Rain {day.toordinal() * 7 % 23} mm", f"/{day + timedelta(1)}") for day in days
    }
    missing = _numbered(
        page("404 Not Found", "Nothing here."),
        page("Oops! That page can’t be found.", "Try a search."),
        page("Seite nicht gefunden", ""),
        page("Page not found", "Our hamsters hunted high and low, and gave up."),
        *[page("Page not found", "The Acme catalogue has dropped this product line.")] * 4,
    )
    blocked = _numbered(
        page("Just a moment...", "Checking your browser before accessing the site."),
        page("We are down for maintenance", ""),
        page("Access denied", "Your network is on the Acme deny list.", head=_NOINDEX),
        page("Too many requests", "Acme allows ten downloads a minute."),
        *[page("Access denied", "Acme Shield has stopped your request. Quote this to the helpdesk.")] * 4,
    )
    sign_in = _numbered(page("Sign in", f"Use your campus account. {_FORM}"), f"<title>Acme</title>{_FORM}")
    hidden = ("color:#fff", "left:-9999px", "display:none")
    doorways = _numbered(
        page("Plumbers", _prose("plumbers", 120), head="<script>window.location = '/'</script>"),
        "".join(f"<p><a href=/>Plumber in town{number}</a>" for number in range(20)),
    )
    actions = ("/logout", "/w?title=a&action=watch", "/w/Special:MovePage/a", "/posts/5/delete", "/go?x=1&_wpnonce=af")
    return [
        Case(None, lookalikes),
        Case(None, readings, f"/{days[0]}"),
        Case(None, _clique(lambda number: f"{_prose(number, 2)}, lecturer"), "/p0"),
        Case("stuffed keywords", _numbered(stuffed, page("Deals", f"{_KEYWORDS} " * 12))),
        Case("hidden text", _numbered(*(page(it, f"Hello<p style='{it}'>{_KEYWORDS}") for it in hidden))),
        Case("doorway page", doorways),
        Case("part of a link farm", _clique(lambda _: "cheap loans"), "/p0"),
        Case("part of a link farm", _clique(lambda number: _prose(number, 8), "/buy"), "/p0", lambda _: stuffed),
        Case("part of a link farm", _clique(lambda number: _prose(number, 8)), "/p0"),
        Case("soft 404", missing),
        Case(
            "soft 404",
            dict.fromkeys(("/a", "/b"), ""),
            None,
            lambda it: page("Acme", f"We hunted for {it} in vain, alas."),
        ),
        Case("block page", blocked),
        Case("sign-in page", sign_in),
        Case("trap", {}, "/day/2020-01-01", _calendar),
        Case("trap", {}, "/shop", _facets),
        Case("trap", {}, "/app/", lambda _: page("App", _prose("app"), *(f"{name}/" for name in "abcdefgh"))),
        Case(
            "trap", {}, "/forum", lambda it: page("Forum", "Hello", f"/forum?sid={random.Random(it).getrandbits(99):x}")
        ),
        Case("skipped as waste", {f"/w?title={it}&action=edit": page(it, "Edit", head=_NOINDEX) for it in names}),
        Case("changes something", dict.fromkeys(actions, page("Done", "It is done.")), needs_login=True),
    ]


class Served(NamedTuple):
    url: str
    requests: list[str]


@contextmanager
def served(case: Case) -> Iterator[Served]:
    front = page("Home", _prose(id(case)), *([case.entry] if case.entry else case.pages))
    requests: list[str] = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            requests.append(self.path)
            html = front if self.path == "/" else case.pages.get(self.path)
            # Only a site of soft 404s says the same of its sitemap.
            if not html and case.endless and (case.rule == "soft 404" or not self.path.endswith((".txt", ".xml"))):
                html = case.endless(self.path)
            self.send_response(200 if html else 404)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            # The comment keeps one site's pages from being copies of another's.
            self.wfile.write(f"{html}<!--{id(case)}-->".encode())

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield Served(f"http://127.0.0.1:{server.server_port}/", requests)
        finally:
            server.shutdown()
