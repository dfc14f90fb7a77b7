"""Plain text."""

import re

from pipelines.extractors.content import Content, Source
from pipelines.extractors.decoding import decode
from pipelines.extractors.lines import label, split_lines, text_cut

TYPES = ("text/plain", "text/markdown", "text/x-markdown", "text/x-rst", "text/csv", "text/tab-separated-values")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")  # Logs have them, and they would stick to the next word.


def read(source: Source) -> Content:
    text, _ = decode(source.url, source.body, source.content_type, markup=False)
    lines = split_lines(_COLOURS.sub("", text))
    first = next((line for line in lines[:20] if any(map(str.isalnum, line))), "")
    title = label(first.strip("#=*- \t"), 120)
    return Content(content_type=source.media_type, title=title, lines=tuple(lines), cut=text_cut(text))
