"""Text as lines: no line is empty, holds a line break, or has space at either end."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from turbohtml.detect import normalize

from pipelines.extractors.content import MAX_KEYWORDS, MAX_LABEL, MAX_TEXT

CELL_END = "\x1f"  # Survives the renderer's white space collapsing, and becomes a tab.
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1e\x7f-\x84\x86-\x9f]")
_CONTROL_BYTES = bytes([*range(9), *range(0x0E, 0x1F), 0x7F])
_CELL_GAP = re.compile(r"\x1f[ \x1f]*")
_SPACES = re.compile(r"  +")
_TOO_LONG = f"text beyond {MAX_TEXT:,} characters"


def split_lines(text: str) -> list[str]:
    text = text[:MAX_TEXT].encode("utf-8", "replace").translate(None, _CONTROL_BYTES).decode()
    if not text.isascii():
        # A soft hyphen or a stray byte order mark would split a word that the reader sees whole.
        text = text.replace("\xa0", " ").replace("\xad", "").replace("\ufeff", "").replace("\u2060", "")
        text = normalize("NFC", text)  # As the index stores it.
    if CELL_END in text:
        text = _CELL_GAP.sub("\t", text)
    return list(filter(None, map(str.strip, text.splitlines())))


def text_cut(text: str) -> str | None:
    return _TOO_LONG if len(text) > MAX_TEXT else None


def label(text: str | None, limit: int = MAX_LABEL) -> str:
    """One short line, such as a title."""
    if not text:
        return ""
    text = " ".join(text[: limit * 20].split())
    if not text.isprintable():
        text = _CONTROLS.sub("", text).replace("\xad", "").replace("\ufeff", "").strip()
    return text if len(text) <= limit else shorten(text, limit)


def address_in(reference: str) -> str:
    """The address of a mailto: or tel: link, and nothing for any other."""
    scheme, _, rest = reference.strip().partition(":")
    return label(unquote(rest.partition("?")[0])) if scheme.lower() in ("mailto", "tel") else ""


def as_keywords(words: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(label, words))))[:MAX_KEYWORDS]


def shorten(text: str, limit: int) -> str:
    if "  " in text:
        text = _SPACES.sub(" ", text[: limit * 20])
    if len(text) <= limit:
        return text
    space = text.rfind(" ", limit // 2, limit)
    return text[: space if space > 0 else limit - 1].rstrip(" ,;:") + "…"
