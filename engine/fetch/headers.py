"""What a response's headers say. They are a stranger's bytes, so each is read only as far as it is sound."""

import re
from string import punctuation
from urllib.parse import quote

from scrapy.http import Response

from engine import outcomes
from engine.dedup.fingerprinting import signed_hash
from engine.frontier.crawl_results import Validators
from pipelines import urls
from pipelines.extractors import directives
from pipelines.model import Directives


def header(response: Response, name: bytes) -> str | None:
    value = response.headers.get(name)
    return value.decode() if value and re.fullmatch(rb"[ -~]{1,1000}", value) else None


def content_type(response: Response) -> str:
    return (response.headers.get(b"Content-Type") or b"").decode("latin-1")


def location(response: Response) -> str | None:
    value = response.headers.get(b"Location")
    return urls.resolve(response.url, quote(value, safe=punctuation)) if value else None


def redirect_target(response: Response) -> str | None:
    result = outcomes.of_status(response.status)
    return location(response) if result and result.outcome in outcomes.REDIRECTS else None


def asked_by(response: Response) -> Directives:
    return directives.from_headers(tag.decode("latin-1") for tag in response.headers.getlist(b"X-Robots-Tag"))


def validators_of(response: Response) -> Validators:
    body_hash = signed_hash(response.body + b"".join(response.headers.getlist(b"X-Robots-Tag")))
    return Validators(header(response, b"ETag"), header(response, b"Last-Modified"), body_hash)


def own_words(response: Response) -> str | None:
    """What another protocol, or the browser, has said in place of an HTTP status."""
    return next((flag for flag in response.flags if flag != "cached"), None)
