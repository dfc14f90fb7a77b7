"""Moving a site's template from a page's body to its boilerplate, in a way that can be undone.

`Record.boilerplate` is the furniture's lines, an empty line, and then the learnt lines. Each learnt line keeps its
line number in the page, with empty lines standing for those left in the body.
"""

import re
from collections.abc import Sequence
from itertools import compress, zip_longest
from typing import NamedTuple

from engine.model import Record
from pipelines.extractors import stamps
from pipelines.extractors.profile import SiteProfile, line_keys, studied_positions

_NEAR_EDGE = 2  # Lines of its own, such as a breadcrumb, that a page may have outside its template.
_BLOCK = 60  # Characters. Less than this amid the content is a recurring heading or a line of code.
_FACT = re.compile(r"[^:\t]{1,30}(?::\s|\t)[^\t]{1,40}")
_PRICE = re.compile(r"[$€£¥₹]\s?\d|\d\s?(?:[$€£¥₹]|(?:USD|EUR|GBP|CHF)\b)")


class Parts(NamedTuple):
    lines: list[str]  # The body with its template in place.
    learnt: list[str]
    furniture: list[str]


def template_positions(lines: Sequence[str], profile: SiteProfile) -> set[int]:
    common, sectional = profile.template()
    masked = stamps.masked(lines)
    edges = {*range(min(3, len(lines))), *range(max(0, len(lines) - 3), len(lines))}
    moved = {at for at in edges if stamps.is_machine_made(masked[at])}
    studied = studied_positions(len(lines)) if sectional else []
    keys = dict(zip(studied, line_keys(map(masked.__getitem__, studied)), strict=True))
    repeated = [at for at in compress(keys, map(sectional.__contains__, keys.values())) if not _is_price(lines[at])]
    on_most = [at for at in repeated if keys[at] in common]
    for run, outside in _runs(on_most, len(lines)):
        size = sum(len(lines[at]) for at in run if not _FACT.fullmatch(lines[at]))
        if size >= _BLOCK or (outside <= _NEAR_EDGE and (size or not outside or stamps.is_stamp(masked[run[0]]))):
            moved.update(_without_leading_facts(run, lines, masked))
    if len(on_most) < len(repeated):
        plain = [at for at in repeated if at in moved or stamps.is_stamp(masked[at]) or not _FACT.fullmatch(lines[at])]
        for run, outside in _runs(plain, len(lines)):
            fresh = [at for at in run if at not in moved]
            is_block = sum(len(lines[at]) for at in fresh) >= _BLOCK
            if outside <= _NEAR_EDGE:
                moved.update(at for at in fresh if is_block or stamps.is_stamp(masked[at]))
    return moved if len(moved) < len(lines) else set()


def join_boilerplate(furniture: Sequence[str], lines: Sequence[str], moved: set[int]) -> str:
    if not moved:
        return "\n".join(furniture)
    numbered = [""] * (max(moved) + 1)
    for at in moved:
        numbered[at] = lines[at]
    return "\n".join(furniture) + "\n\n" + "\n".join(numbered)


def parts(record: Record) -> Parts:
    furniture, _, learnt = record.boilerplate.partition("\n\n")
    body = record.body.split("\n") if record.body else []
    if not learnt:
        return Parts(body, [], furniture.splitlines())
    numbered, rest = learnt.split("\n"), iter(body)
    lines = [line or next(rest, "") for line in numbered]
    return Parts([*filter(None, lines), *rest], list(filter(None, numbered)), furniture.splitlines())


def _is_price(line: str) -> bool:
    return len(line) < 40 and bool(_PRICE.search(line))


def _without_leading_facts(run: list[int], lines: Sequence[str], masked: Sequence[str]) -> list[int]:
    """The last rows of a page's own table may be the same on most pages, and run on into the footer."""
    if run[0] == 0:
        return run
    for skipped, at in enumerate(run):
        if stamps.is_stamp(masked[at]) or not _FACT.fullmatch(lines[at]):
            return run[skipped:]
    return run


def _runs(positions: list[int], length: int) -> list[tuple[list[int], int]]:
    """Each run of neighbouring positions, with the number of other lines between it and the nearer end of the page."""
    runs, start = [], 0
    for end, (at, following) in enumerate(zip_longest(positions, positions[1:]), 1):
        if following != at + 1:
            before, after = positions[start] - start, length - 1 - at - (len(positions) - end)
            runs.append((positions[start:end], min(before, after)))
            start = end
    return runs
