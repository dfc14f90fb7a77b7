"""Moving a site's template from a page's body to its boilerplate, in a way that can be undone.

`Record.boilerplate` holds the page's asides, a line with only a tab, its menus, an empty line, and then the learnt
lines. Each learnt line keeps its line number in the page, with empty lines standing for those left in the body.

A stamp is a line that changes by itself, such as a clock or a hit counter. A price or a deadline is not one.
"""

import re
from bisect import bisect
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import compress, filterfalse, zip_longest
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from pipelines.model import Record, Section

HEAD, TAIL = 150, 60  # Lines of a long page that may be template.
_BEFORE_MENUS = "\t"
_NEAR_EDGE = 2  # Lines of its own, such as a breadcrumb, that a page may have outside its template.
_BLOCK = 60  # Characters. Less than this amid the content is a recurring heading or a line of code.
_FACT = re.compile(r"[^:\t]{1,30}(?::\s|\t)[^\t]{1,40}")
_PRICE = re.compile(r"[$€£¥₹]\s?\d|\d\s?(?:[$€£¥₹]|(?:USD|EUR|GBP|CHF)\b)")

_EDGE = 10  # Stamps are looked for in this many lines at each end of a page.
_LONGEST_STAMP = 300

_NAME = r"[^\W\d]{3,10}\.?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\b\.?)?(?: ?(?:z\b|[+-]\d\d:?\d\d))?"
_WEEKDAY = r"(?:\b(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?,? )?"
_DATE = (
    rf"{_WEEKDAY}(?:\d{{4}}[-/.年]\d\d?[-/.月]\d\d?[t日]?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?(?:st|nd|rd|th|\.)?[ -](?:de )?{_NAME},?[ -](?:de )?\d{{4}}"
    rf"|\b{_NAME} \d\d?(?:st|nd|rd|th)?,? (?:{_CLOCK} (?:[a-z]{{3,4}} )?)?\d{{4}})"
)
_DURATION = r"\d+(?:[.,]\d+)?(?:e-\d+)? ?(?:[mµn]?s|secs?|(?:milli)?se[ckg][ou]nd\w*|сек\w*)\b"
_COUNTER = (
    r"\d[\d,.]* (?:\w+ )?(?:queries|visitors|visits|hits|views|online)"
    r"|(?:visitor|visit|hit|view|request)s?\W{1,3}(?:(?:number|no|count|counter|id)\W{1,3})?\d[\w,.-]*"
)
_VOLATILE = re.compile(rf"{_DATE}|{_CLOCK}|{_DURATION}|{_COUNTER}|\b1\d{{9,18}}(?:\.\d+)?")
_CUES = (
    *("rendered", "served", "page loaded", "page created", "built ", "printed", "retrieved"),
    *("current time", "server time", "local time", "load time", "time is", "is now", "now:", "today is", "visitor"),
    *("page views", "queries", "updated", "last update", "last change", "last edit", "modifi", "revised", "©"),
    *("copyright", "generiert", "aktualisiert", "geändert", "généré", "à jour", "generad", "actualiza", "generat"),
    *("aggiorna", "gerad", "atualiza", "gegenereerd", "bijgewerkt", "сгенерирован", "обновл", "生成", "更新"),
)
_TO_THE_SECOND = re.compile(r"\d:\d\d:\d\d")
_DIGIT = re.compile(r"[0-9]")
_LETTERS = re.compile(r"[^\W\d]+")
_ABOUT_THE_PAGE = re.compile(r"\W*(?:(?:this )?page (?:was )?)?(?:generated|rendered|served|(?:current|server) time)")
_MASK = "\0"


class Parts(NamedTuple):
    lines: list[str]  # The body with its template in place.
    learnt: list[str]
    boilerplate: list[str]


def line_keys(masked_lines: Iterable[str]) -> list[int]:
    return list(map(xxh3_64_intdigest, map(str.encode, masked_lines)))


def studied_positions(count: int) -> Sequence[int]:
    return range(count) if count <= HEAD + TAIL else (*range(HEAD), *range(count - TAIL, count))


def template_positions(lines: Sequence[str], common: frozenset[int], sectional: frozenset[int]) -> set[int]:
    """Which lines are template, given the keys that `SiteProfile.template` returns."""
    masked = mask_stamps(lines)
    edges = {*range(min(3, len(lines))), *range(max(0, len(lines) - 3), len(lines))}
    moved = {at for at in edges if is_machine_made(masked[at])}
    studied = studied_positions(len(lines)) if sectional else []
    keys = dict(zip(studied, line_keys(map(masked.__getitem__, studied)), strict=True))
    repeated = [at for at in compress(keys, map(sectional.__contains__, keys.values())) if not _is_price(lines[at])]
    on_most = [at for at in repeated if keys[at] in common]
    for run, outside in _runs(on_most, len(lines)):
        size = sum(len(lines[at]) for at in run if not _FACT.fullmatch(lines[at]))
        if size >= _BLOCK or (outside <= _NEAR_EDGE and (size or not outside or is_stamp(masked[run[0]]))):
            moved.update(_without_leading_facts(run, lines, masked))
    if len(on_most) < len(repeated):
        plain = [at for at in repeated if at in moved or is_stamp(masked[at]) or not _FACT.fullmatch(lines[at])]
        for run, outside in _runs(plain, len(lines)):
            fresh = [at for at in run if at not in moved]
            is_block = sum(len(lines[at]) for at in fresh) >= _BLOCK
            if outside <= _NEAR_EDGE:
                moved.update(at for at in fresh if is_block or is_stamp(masked[at]))
    return moved if len(moved) < len(lines) else set()


def join_boilerplate(boilerplate: Sequence[str], menus: Sequence[str], lines: Sequence[str], moved: set[int]) -> str:
    text = "\n".join(
        (*filterfalse(set(menus).__contains__, boilerplate), _BEFORE_MENUS, *menus) if menus else boilerplate
    )
    if not moved:
        return text
    numbered = [""] * (max(moved) + 1)
    for at in moved:
        numbered[at] = lines[at]
    return text + "\n\n" + "\n".join(numbered)


def parts(record: Record) -> Parts:
    asides, menus = asides_and_menus(record)
    learnt = record.boilerplate.partition("\n\n")[2]
    body = record.body.split("\n") if record.body else []
    if not learnt:
        return Parts(body, [], asides + menus)
    numbered, rest = learnt.split("\n"), iter(body)
    lines = [line or next(rest, "") for line in numbered]
    return Parts([*filter(None, lines), *rest], list(filter(None, numbered)), asides + menus)


def asides_and_menus(record: Record) -> tuple[list[str], list[str]]:
    lines = record.boilerplate.partition("\n\n")[0].splitlines()
    at = lines.index(_BEFORE_MENUS) if _BEFORE_MENUS in lines else len(lines)
    return lines[:at], lines[at + 1 :]


def sections_without(sections: Sequence[Section], moved: set[int]) -> tuple[Section, ...]:
    """The sections as they lie in the body once these lines have left it."""
    gone = sorted(moved)
    return tuple(
        Section(it.title, it.anchor, it.line - bisect(gone, it.line)) for it in sections if it.line not in moved
    )


def sections_with_template(record: Record) -> tuple[Section, ...]:
    """The sections as they lie in `parts(record).lines`."""
    numbered = record.boilerplate.partition("\n\n")[2].split("\n")
    # For each learnt line, how many lines of the body come before it.
    after = [at - count for count, at in enumerate(compress(range(len(numbered)), numbered))]
    return tuple(Section(it.title, it.anchor, it.line + bisect(after, it.line)) for it in record.sections)


def _is_price(line: str) -> bool:
    return len(line) < 40 and bool(_PRICE.search(line))


def _without_leading_facts(run: list[int], lines: Sequence[str], masked: Sequence[str]) -> list[int]:
    """The last rows of a page's own table may be the same on most pages, and run on into the footer."""
    if run[0] == 0:
        return run
    for skipped, at in enumerate(run):
        if is_stamp(masked[at]) or not _FACT.fullmatch(lines[at]):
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


def mask_stamps(lines: Sequence[str]) -> list[str]:
    """The lines, with whatever moves in a stamp blanked out."""
    result = list(lines)
    last = len(lines) - 1
    for at in range(last + 1) if last < 2 * _EDGE else (*range(_EDGE), *range(last - _EDGE + 1, last + 1)):
        if len(line := lines[at]) <= _LONGEST_STAMP:
            result[at] = mask(line, at < 3 or last - at < 3)
    return result


def mask_all(lines: Iterable[str]) -> list[str]:
    """For boilerplate, where any line may be a stamp."""
    return [mask(line, True) if len(line) <= _LONGEST_STAMP else line for line in lines]


@lru_cache(maxsize=1024)
def mask(line: str, outermost: bool = False) -> str:
    if not _DIGIT.search(line):
        return line
    lower = line.lower()
    cued = any(map(lower.__contains__, _CUES))
    if not cued and not (outermost and _TO_THE_SECOND.search(lower)):
        return line
    blanked, changes = _VOLATILE.subn(_MASK, lower)
    # "Finish: 02:14:07" is a result. A clock stands alone, beside a date, or in a longer footer line.
    if not cued and changes == 1 and 0 < len(_LETTERS.findall(blanked)) < 3 and not blanked.startswith("time"):
        return line
    return blanked if changes else line


def stamped_dates(lines: Sequence[str]) -> set[str]:
    """The days that stamps give, other than those of a running clock."""
    stamps = (
        line.lower()
        for line, masked in zip(lines, mask_stamps(lines), strict=True)
        if is_stamp(masked) and not is_machine_made(masked) and not _TO_THE_SECOND.search(line)
    )
    return {day for line in stamps for day in re.findall(_DATE, line)}


def is_only_a_time(line: str) -> bool:
    """Whether it holds a date, a clock or a year of copyright, and hardly anything else."""
    return len(line) <= _LONGEST_STAMP and bool(_DIGIT.search(line)) and _is_only_a_time(line)


@lru_cache(maxsize=512)
def _is_only_a_time(line: str) -> bool:
    blanked, changes = _VOLATILE.subn("", lower := line.lower())
    return "©" in lower or "copyright" in lower or (changes > 0 and sum(map(len, _LETTERS.findall(blanked))) < 5)


def is_stamp(masked_line: str) -> bool:
    return _MASK in masked_line


def is_machine_made(masked_line: str) -> bool:
    """Whether the line is about the making of the page, and so never its content."""
    return is_stamp(masked_line) and len(masked_line) < 80 and bool(_ABOUT_THE_PAGE.match(masked_line))
