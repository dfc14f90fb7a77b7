"""The summary of a page that does not describe itself."""

from collections.abc import Sequence

from pipelines.extractors.lines import shorten

_LENGTH = 300
_ENOUGH = 160
_SENTENCE_ENDS = tuple(".!?…。！？؟।")


def summarise(first_lines: Sequence[str], headings: Sequence[str]) -> str:
    """The opening prose: from the first line that reads like a sentence, and without headings."""
    text = [line for line in first_lines if line not in headings] or list(first_lines)
    start = next((at for at, line in enumerate(text) if _is_prose(line)), 0)
    # Text wrapped at a fixed width starts its sentence on an earlier line.
    while start and len(text[start - 1]) > 50:
        start -= 1
    summary = ""
    for line in text[start:]:
        summary = f"{summary} {line}" if summary else line
        if len(summary) >= _LENGTH or (len(summary) >= _ENOUGH and summary.endswith(_SENTENCE_ENDS)):
            break
    return shorten(summary.replace("\t", " "), _LENGTH)


def _is_prose(line: str) -> bool:
    return "\t" not in line and (len(line) > 100 or (len(line.encode()) > 20 and line.endswith(_SENTENCE_ENDS)))
