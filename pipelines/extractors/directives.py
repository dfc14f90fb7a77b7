"""Meta robots and X-Robots-Tag. Where rules disagree, the stricter one holds."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

from engine.model import Directives
from pipelines.extractors.dates import parse_date

AGENTS = frozenset({"robots", "pardosa", "*"})
_VALUED = frozenset({"unavailable_after", "max-snippet", "max-image-preview", "max-video-preview"})
_PREFIX = re.compile(r"\s*([a-z*][\w.*/-]*)\s*:")
_AFTER_WEEKDAY = re.compile(r"(unavailable_after\s*:\s*)[a-z]+,")


def from_headers(values: Iterable[str], now: datetime | None = None) -> Directives:
    """An agent's name holds for the rest of its header, or until the next name."""
    rules: set[str] = set()
    for value in values:
        ours = True
        for part in _AFTER_WEEKDAY.sub(r"\1", value[:2000].lower()).replace(";", ",").split(","):
            if (prefix := _PREFIX.match(part)) and prefix[1] not in _VALUED:
                ours, part = prefix[1] in AGENTS, part[prefix.end() :]
            if ours:
                rules.update(_rules(part, now))
    return Directives(
        noindex="noindex" in rules or "none" in rules,
        nofollow="nofollow" in rules or "none" in rules,
        noarchive="noarchive" in rules or "nocache" in rules,
        nosnippet="nosnippet" in rules,
    )


def combine(a: Directives, b: Directives) -> Directives:
    return Directives(
        noindex=a.noindex or b.noindex,
        nofollow=a.nofollow or b.nofollow,
        noarchive=a.noarchive or b.noarchive,
        nosnippet=a.nosnippet or b.nosnippet,
    )


def _rules(part: str, now: datetime | None) -> list[str]:
    words, _, value = part.partition(":")
    rules = words.split()
    if "max-snippet" in rules and value.strip() == "0":
        rules.append("nosnippet")
    if "unavailable_after" in rules and (end := parse_date(value.upper())) and end < (now or datetime.now(UTC)):
        rules.append("noindex")
    return rules
