"""Small pages and sites, and the records that they give."""

import random
from datetime import UTC, datetime

from pipelines.extractors.formats import extract
from pipelines.extractors.profile import SiteProfile
from pipelines.extractors.record import build_record
from pipelines.model import Directives

URL = "http://example.org/docs/page.html"
NOW = datetime(2026, 6, 1, tzinfo=UTC)


def page(body, title="A page", head=""):
    return f"<!doctype html><html><head><title>{title}</title>{head}</head><body>{body}</body></html>"


def read(html, content_type="text/html; charset=utf-8", url=URL, **options):
    return extract(url, html.encode() if isinstance(html, str) else html, content_type, **options)


def record(html, profile=None, last_modified=None, **more):
    content = read(html) if isinstance(html, str) else html
    facts = {"size": 1, "fetched_at": NOW, "last_modified": last_modified, "directives": Directives(), "private": False}
    return build_record(URL, content, profile or SiteProfile(), **facts, **more)


def learnt(pages):
    profile = SiteProfile()
    for number, html in enumerate(pages):
        profile.learn(f"{URL}?{number}", read(html))
    return profile


def prose(seed, sentences=3):
    pick = random.Random(seed)

    def word():
        return "".join(pick.choice("bdfgklmnprst") + pick.choice("aeiou") for _ in range(3))

    return " ".join(f"The {word()} of a {word()} is {word()}, and {word()} with {word()}." for _ in range(sentences))


def paragraphs(seed, count=3):
    return "".join(f"<p>{prose(f'{seed} {number}')}</p>" for number in range(count))
