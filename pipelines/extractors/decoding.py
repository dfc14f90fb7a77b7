"""Bytes to text, and to an XML tree. Both forgive what servers really send, and XML entities are never expanded."""

import codecs
import re
from html import escape, unescape
from typing import Any

from lxml import etree
from w3lib.encoding import html_body_declared_encoding, html_to_unicode, read_bom, to_unicode

from engine.errors import UnreadableError
from pipelines.extractors.limits import MAX_TAGS
from pipelines.extractors.source import Source

_WESTERN = "cp1252"
_NON_ASCII_RUN = re.compile(r"[\x80-\U0010ffff]+")
_WORD = re.compile(r"[^\W\d_]{3,}")
_SAMPLE = 200_000

_FIRST_ELEMENT = re.compile(r"<!--.*?(?:-->|\Z)|<!DOCTYPE[^>\[]*\[.*?(?:\]\s*>|\Z)|(<[^\W\d])", re.S | re.I)
_LOOSE_AMPERSAND = re.compile(r"<!\[CDATA\[.*?(?:\]\]>|\Z)|&(?!(?:amp|lt|gt|quot|apos|#\d+|#x\w+);)(\w+;)?", re.S)


def decode(url: str, body: bytes, content_type: str, *, markup: bool = True) -> tuple[str, str]:
    """The text, and the Python name of its encoding. Only `markup` can declare its own."""
    # A comment hides what only looks like a meta tag, in a text file about HTML for example.
    shield = b"" if markup or read_bom(body)[0] or b"<" not in body else b"<!--"
    encoding, text = html_to_unicode(content_type, shield + body.replace(b">", b" ") if shield else body, url=url)
    if shield:
        text = to_unicode(body, encoding)
    if not read_bom(body)[0] and _is_doubtful(body, text, encoding):
        declared = html_body_declared_encoding(body) if markup else None
        encoding, text = _likeliest(url, body, encoding, declared) or (encoding, text)
    return text, codecs.lookup(encoding).name if encoding != "replacement" else "utf-8"


def _is_doubtful(body: bytes, text: str, encoding: str) -> bool:
    if encoding == "utf-8":
        return "\ufffd" in text
    return not body.isascii() or encoding.startswith("utf-16")


def _likeliest(url: str, body: bytes, encoding: str, declared: str | None) -> tuple[str, str] | None:
    sample = body if len(body) <= _SAMPLE else body[:_SAMPLE].rpartition(b" ")[0] or body
    if encoding.startswith("utf-16"):
        if b"\0" in sample or b"<" not in sample[:100]:
            return None
        better = declared or "utf-8"
    elif _is_utf8(body):
        # Text in any other encoding is almost never valid UTF-8 by chance, unless it is very short.
        if declared != "utf-8" and declared and encoding != _WESTERN and len(_non_ascii(sample.decode())) < 4:
            return None
        better = "utf-8"
    else:
        better = declared or encoding
        faults = _faults(sample, encoding)
        if faults < 0.25:
            # Many single-byte encodings read any bytes as letters, so only the detector can tell two apart.
            if better == encoding or not _alike(sample, better, _detected(url, sample)):
                return None
        elif better == encoding or _faults(sample, better) > faults / 2:
            better = _detected(url, sample)
            if faults < 0.5 or _faults(sample, better) > faults / 4:
                return None
    return better, to_unicode(body, better)


def _faults(body: bytes, encoding: str) -> float:
    """How much of the text beyond ASCII cannot be right, from 0 to 1."""
    text = to_unicode(body, encoding)
    if not (strange := _non_ascii(text)):
        return 0
    share = strange.count("\ufffd") / len(strange)
    if encoding == _WESTERN:
        # Western words have an accent here and there. A run of them is some other script.
        share += sum(len(run) for run in _NON_ASCII_RUN.findall(text) if _WORD.search(run)) / len(strange)
    return share


def _detected(url: str, body: bytes) -> str:
    return html_to_unicode(None, b"<!--" + body.replace(b">", b" "), url=url)[0]


def _alike(body: bytes, one: str, other: str) -> bool:
    return to_unicode(body, one) == to_unicode(body, other)


def _non_ascii(text: str) -> str:
    return "".join(_NON_ASCII_RUN.findall(text))


def _is_utf8(body: bytes) -> bool:
    try:
        body.decode()
    except UnicodeDecodeError:
        return False
    return True


def parse_xml(source: Source) -> Any:
    if source.body.count(b"<") > 4 * MAX_TAGS:
        raise UnreadableError(f"more than {4 * MAX_TAGS:,} tags")
    text, _ = decode(source.url, source.body.lstrip(), source.content_type)
    # Starting at the root element leaves the doctype behind, and with it every entity definition.
    start = next((match.start() for match in _FIRST_ELEMENT.finditer(text) if match[1]), len(text))
    text = _LOOSE_AMPERSAND.sub(_escaped, text[start:])
    parser = etree.XMLParser(recover=True, resolve_entities=False, no_network=True, remove_comments=True)
    try:
        root = etree.fromstring(text.encode(), parser)
    except etree.XMLSyntaxError:
        root = None
    if root is None:
        raise UnreadableError("damaged XML")
    return root


def name(element: Any) -> str:
    """The tag in lower case, whatever its namespace."""
    tag = element.tag
    return tag.rpartition("}")[2].rpartition(":")[2].lower() if isinstance(tag, str) else ""


def child_texts(element: Any) -> dict[str, str]:
    """The first text under each name."""
    return {name(child): text for child in reversed(element) if (text := (child.text or "").strip())}


def _escaped(match: re.Match[str]) -> str:
    return match[0] if match[0].startswith("<") else escape(unescape(match[0]))
