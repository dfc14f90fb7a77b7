"""From elements to the text that a reader sees: blocks end a line, and inline tags do not split a word."""

import re

from turbohtml import Document, Element, Text

from pipelines.extractors.limits import MAX_LABELS
from pipelines.extractors.lines import CELL_END, label, split_lines

_UNSEEN = "script, style, template, title, desc, metadata, annotation, rp, datalist, noembed, a.headerlink"
# The renderer would number lists and pad tables, and takes the rest of these for inline.
_PLAIN_BLOCKS = (
    *("ul", "ol", "menu", "dir", "table", "caption", "tr", "center", "form", "fieldset", "legend", "hgroup"),
    *("dialog", "search", "select", "option", "textarea", "noscript", "marquee", "text", "foreignObject"),
)
_PREFORMATTED = ("xmp", "listing", "plaintext")
_CELLS = ("td", "th")
_SET_APART = ("button", "label", "rt", "input", "img", "iframe", "svg")
_RESHAPED = frozenset(_PLAIN_BLOCKS + _PREFORMATTED + _CELLS + _SET_APART)
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"  # Noncharacters, which Unicode keeps for internal use.
_SELF_CLOSED = re.compile(r"<(script|title|textarea|iframe|style)(\s[^<>]*)?/>")


def close_empty_elements(xhtml: str) -> str:
    """An HTML parser would take the rest of the page for the inside of <script/>."""
    return _SELF_CLOSED.sub(r"<\1\2></\1>", xhtml)


def visible_part(document: Document) -> Element:
    """The page's body, without what no browser shows."""
    page = document.select_one("body") or document.select_one("frameset") or Element("body")
    for fallback in document.select("noframes")[:10]:
        # It is the only text of a frameset, and the parser leaves it as markup.
        readable = Element("div")
        readable.set_inner_html(fallback.text)
        fallback.decompose()
        page.append(readable)
    for frame in page.select("iframe"):
        frame.clear()
    return page.remove(_UNSEEN)


def render(root: Element) -> str:
    """This changes the tree, so that any part of it then renders in the same way."""
    for element in list(root.iter_elements(_RESHAPED)):
        tag = element.tag
        if tag in _CELLS:
            element.append(Text(CELL_END))
        elif tag in _SET_APART:
            element.insert_before(Text(" "))
            element.insert_after(Text(f" {_caption(element)} " if tag == "input" else " "))
        else:
            element.tag = "pre" if tag in _PREFORMATTED else "div"
    return root.to_text()


def unquotable(page: Element) -> list[str]:
    """The text within `data-nosnippet`, line by line. The page must have been rendered."""
    marks = []
    for element in outermost(page.select("[data-nosnippet]")):
        marks += [Text(_OPEN), Text(_CLOSE)]
        element.insert_before(marks[-2])
        element.insert_after(marks[-1])
    text = page.to_text() if marks else ""
    for mark in marks:
        mark.decompose()
    return list(dict.fromkeys(split_lines("\n".join(part.partition(_CLOSE)[0] for part in text.split(_OPEN)[1:]))))


def headings(page: Element) -> list[str]:
    found = list(page.iter_elements(_HEADINGS))[:MAX_LABELS]
    return list(filter(None, map(_heading, found)))


def alt_texts(root: Element) -> list[str]:
    described = root.iter_elements(("img", "area", "input"))
    return list(filter(None, dict.fromkeys(label(element.attr("alt"), 2000) for element in described)))


def outermost(elements: list[Element]) -> list[Element]:
    everything = set(elements)
    return [element for element in elements if everything.isdisjoint(element.ancestors)]


def visible_size(element: Element) -> int:
    return len(element.text.encode("utf-8", "replace").translate(None, b" \t\n\r"))


def link_size(element: Element) -> int:
    return len("".join([a.text for a in element.select("a")]).encode("utf-8", "replace").translate(None, b" \t\n\r"))


def _heading(element: Element) -> str:
    text = element.text if element.select_one("br") is None else " ".join(element.strings)
    return label(text).rstrip("¶ ") or " ".join(alt_texts(element)[:1])


def _caption(field: Element) -> str:
    is_button = (field.attr("type") or "").lower() in ("submit", "button", "reset")
    return (field.attr("value") or "") if is_button else ""
