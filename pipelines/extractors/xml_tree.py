"""XML as it is really served: mislabelled, with stray ampersands, and never trusted to define entities."""

import re
from html import escape, unescape
from typing import Any

from lxml import etree

from engine.errors import UnreadableError
from pipelines.extractors.decoding import decode
from pipelines.extractors.limits import MAX_TAGS
from pipelines.extractors.source import Source

_FIRST_ELEMENT = re.compile(r"<!--.*?(?:-->|\Z)|<!DOCTYPE[^>\[]*\[.*?(?:\]\s*>|\Z)|(<[^\W\d])", re.S | re.I)
_LOOSE_AMPERSAND = re.compile(r"<!\[CDATA\[.*?(?:\]\]>|\Z)|&(?!(?:amp|lt|gt|quot|apos|#\d+|#x\w+);)(\w+;)?", re.S)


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
