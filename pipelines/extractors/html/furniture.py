"""Menus, footers and the like, as the page's own markup names them. In doubt, text stays in the body."""

import re
from functools import cached_property, lru_cache

from turbohtml import Element

_TAGS = frozenset({"nav", "footer", "aside", "header", "select", "noscript", "dialog", "search"})
_NAMEABLE = _TAGS | {"div", "ul", "ol", "table", "td", "section", "form", "center"}
_ROLES = frozenset({"navigation", "banner", "contentinfo", "search", "complementary", "menu", "menubar", "dialog"})
_PLACE = r"(?:site|page|main|top|bottom|left|right|side|global|primary|secondary|sub|mobile|doc|sphinx|footer|header)"
_PART = r"(?:nav|navbar|navigation|menu|menubar|sidebar|footer|header|masthead|breadcrumbs?|pagination|pager)"
_WRAP = r"(?:bar|wrap|wrapper|container|inner|links|area|menu|header|footer|top|bottom|left|right|\d)"
_NAME = re.compile(
    rf"(?:{_PLACE}[-_]?)?({_PART})(?:[-_]*{_WRAP})?|skip[-_]?(?:links?|nav)|cookie[-_]?(?:banner|notice|consent|bar)"
)
_CONTENT = "main, article, [role=main]"
_CALL_OUT = 200  # Characters of prose that make a sidebar part of the text, as in a book.
_LITTLE = 2_000  # Characters that a footer may have outside its links.


class _Page:
    """Facts about the whole page, each worked out once however many candidates ask."""

    def __init__(self, page: Element) -> None:
        self._page = page
        self._sizes: dict[Element, int] = {}

    def size_of(self, element: Element) -> int:
        if element not in self._sizes:
            self._sizes[element] = visible_size(element)
        return self._sizes[element]

    @cached_property
    def length(self) -> int:
        return len(self._page.text)

    @cached_property
    def has_one_title(self) -> bool:
        return len(self._page.select("h1")) == 1 and not self._page.select_one("main h2, article h2")


def take_out(page: Element) -> Element:
    """Moves the furniture into an element of its own."""
    candidates = _candidates(page)
    facts = _Page(page)
    pieces: dict[object, Element] = {}
    for element, kind in candidates.items():
        if pieces.keys().isdisjoint(element.ancestors) and _is_furniture(element, kind, facts):
            pieces[element] = element
    taken = list(pieces.values())
    if taken and not _has_other_text(page, facts.length, taken):
        # A table of contents or a page of links: its biggest list is what it is for.
        taken.remove(max(taken, key=lambda piece: visible_size(piece) * (1 if "foot" in candidates[piece] else 9)))
    for piece in taken:
        piece.insert_before(Element("div"))
    return Element("div", children=[Element("div", children=[piece]) for piece in taken])


def outermost(elements: list[Element]) -> list[Element]:
    everything = set(elements)
    return [element for element in elements if everything.isdisjoint(element.ancestors)]


def visible_size(element: Element) -> int:
    return len(element.text.encode("utf-8", "replace").translate(None, b" \t\n\r"))


def link_size(element: Element) -> int:
    return len("".join([a.text for a in element.select("a")]).encode("utf-8", "replace").translate(None, b" \t\n\r"))


def _candidates(page: Element) -> dict[Element, str]:
    """What each element's tag, role, class or id calls it, with ancestors first."""
    found = {}
    # Footers are sometimes a mere paragraph, but only a page's first and last are worth the look.
    paragraphs = page.select("p")
    for element in (*page.iter_elements(_NAMEABLE), *paragraphs[:3], *paragraphs[3:][-5:]):
        tag = element.tag
        if tag in _TAGS:
            found[element] = tag
        elif (role := element.attr("role")) in _ROLES:
            found[element] = role or ""
        elif kind := _kind_by_name(
            (element.attr("class") or "")[:200], (element.attr("id") or "")[:100], tag == "section"
        ):
            found[element] = kind
    return found


@lru_cache(maxsize=4096)
def _kind_by_name(classes: str, identifier: str, is_section: bool) -> str | None:
    names = classes.lower().split()
    # Manuals name a section after its heading, which may well be "Navigation".
    if identifier and not is_section and "section" not in names:
        names.append(identifier.lower())
    return next((f".{match[1] or 'notice'}" for name in names if (match := _NAME.fullmatch(name))), None)


def _is_furniture(element: Element, kind: str, page: _Page) -> bool:
    if element.select_one("main, [role=main]"):
        return False
    within = element.closest(_CONTENT)
    if kind in ("header", ".header", ".masthead", "banner"):
        if within or element.closest("section, table" if kind == ".header" else "section"):
            return False
        if element.select_one("h1") and page.has_one_title:
            return False
    elif within and kind in ("aside", "complementary", ".sidebar"):
        return False  # Footnotes and call-outs.
    elif within and kind in ("nav", "navigation") and 2 * visible_size(element) > page.size_of(within):
        return False
    if kind in ("nav", "navigation", "select", "noscript") and not element.select_one("h1, article"):
        return True
    # A wrapper with a misleading name, a tag left open or a restaurant's menu holds the page's own words.
    size = visible_size(element)
    prose = size - link_size(element)
    if kind.startswith(".menu") and 2 * prose > size:
        return False
    if kind in ("aside", ".sidebar") and prose > _CALL_OUT and 5 * prose > 4 * size:
        return False
    if 2 * len(element.text) < page.length:
        return prose < _LITTLE or not kind.startswith(".")
    return 2 * prose < size or (prose < _LITTLE and not element.select_one("h1, article"))


def _has_other_text(page: Element, size: int, pieces: list[Element]) -> bool:
    if size - sum(len(piece.text) for piece in pieces) > _LITTLE:
        return True
    rest = visible_size(page) - sum(map(visible_size, pieces))
    furniture = set(pieces)
    title = next((h for h in page.select("h1, h2") if furniture.isdisjoint(h.ancestors)), None)
    if title is None:
        return rest > 0
    is_index = any(len(piece.select("a")) >= 8 for piece in pieces)
    return rest > visible_size(title) or not is_index
