"""Lines that change by themselves: clocks, "generated at" stamps and hit counters. A price or a deadline is none."""

import re
from collections.abc import Sequence
from functools import lru_cache

EDGE = 10  # Stamps are looked for in this many lines at each end of a page.
_LONGEST = 300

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


def masked(lines: Sequence[str]) -> list[str]:
    """The lines, with whatever moves in a stamp blanked out."""
    result = list(lines)
    last = len(lines) - 1
    for at in range(last + 1) if last < 2 * EDGE else (*range(EDGE), *range(last - EDGE + 1, last + 1)):
        if len(line := lines[at]) <= _LONGEST and _DIGIT.search(line):
            result[at] = mask(line, at < 3 or last - at < 3)
    return result


@lru_cache(maxsize=512)
def mask(line: str, outermost: bool = False) -> str:
    lower = line.lower()
    cued = any(map(lower.__contains__, _CUES))
    if not cued and not (outermost and _TO_THE_SECOND.search(lower)):
        return line
    blanked, changes = _VOLATILE.subn(_MASK, lower)
    # "Finish: 02:14:07" is a result. A clock stands alone, beside a date, or in a longer footer line.
    if not cued and changes == 1 and 0 < len(_LETTERS.findall(blanked)) < 3 and not blanked.startswith("time"):
        return line
    return blanked if changes else line


def is_stamp(masked_line: str) -> bool:
    return _MASK in masked_line


def is_machine_made(masked_line: str) -> bool:
    """Whether the line is about the making of the page, and so never its content."""
    return is_stamp(masked_line) and len(masked_line) < 80 and bool(_ABOUT_THE_PAGE.match(masked_line))
