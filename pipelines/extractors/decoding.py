"""Bytes to text, and to an XML tree. Both forgive what servers really send, and XML entities are never expanded."""

import codecs
import re
from html import escape, unescape
from typing import Any

from frostwork.encoding import autodetect_encoding
from lxml import etree
from w3lib.encoding import (
    html_body_declared_encoding,
    http_content_type_encoding,
    read_bom,
    resolve_encoding,
    to_unicode,
)

from pipelines.extractors.content import MAX_TAGS, Source, UnreadableError

_NON_ASCII = re.compile(r"[^\x00-\x7f]")
_ALL_ACCENTS = re.compile(r"[^\x00-\x7f\s–—…•·]{5}")

_FIRST_ELEMENT = re.compile(r"<!--.*?(?:-->|\Z)|<!DOCTYPE[^>\[]*\[.*?(?:\]\s*>|\Z)|(<[^\W\d])", re.S | re.I)
_LOOSE_AMPERSAND = re.compile(r"<!\[CDATA\[.*?(?:\]\]>|\Z)|&(?!(?:amp|lt|gt|quot|apos|#\d+|#x\w+);)(\w+;)?", re.S)


def decode(url: str, body: bytes, content_type: str, *, markup: bool = True) -> tuple[str, str]:
    """The text, and the Python name of its encoding. Only `markup` can declare its own."""
    encoding, mark = read_bom(body)
    if not encoding:
        declared = (http_content_type_encoding(content_type), html_body_declared_encoding(body) if markup else None)
        encoding = _likeliest(url, body, list(filter(None, declared)))
    text = to_unicode(body[len(mark or b"") :], encoding)
    return text, codecs.lookup(encoding).name if encoding != "replacement" else "utf-8"


def _likeliest(url: str, body: bytes, declared: list[str]) -> str:
    """The first declared encoding, as in a browser, unless Firefox's detector shows it to be wrong."""
    if declared and declared[0].startswith("utf-16"):
        if b"\0" in body or b"<" not in body[:100]:
            return declared[0]
        declared = declared[1:]
    if declared and body.isascii():
        return declared[0]
    # Without the line break, a last accented letter would pass for UTF-8 that was cut short.
    detected = resolve_encoding(autodetect_encoding(body + b"\n" if declared else body, url=url)) or "utf-8"
    if detected == "utf-8" or not declared:
        return detected
    texts = {encoding: to_unicode(body, encoding) for encoding in (*declared, detected)}
    if texts[detected] in map(texts.get, declared):
        return detected
    for encoding in declared:
        # Servers declare Latin-1 by default, and it reads any bytes. But no Western word is all accents.
        is_default = encoding == "cp1252" and _ALL_ACCENTS.search(texts[encoding])
        if not is_default and 4 * texts[encoding].count("\ufffd") < len(_NON_ASCII.findall(texts[encoding])):
            return encoding
    return detected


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
