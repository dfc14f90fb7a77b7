"""What surrounds a page's text, as its own markup names it. In doubt, text stays in the body.

Menus and footers leave the body. Comments, share boxes and the like stay in it, but are no part of the article, which
feeds the summary and the first lines.
"""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import filterfalse, islice

from turbohtml import Comment, Document, Element, Text

from pipelines.extractors.html.hidden_text import is_collapsed
from pipelines.extractors.html.rendering import alt_texts, link_size, outermost, render, visible_size
from pipelines.extractors.lines import split_lines
from pipelines.extractors.template import is_only_a_time
from pipelines.extractors.words import tokens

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

_ASIDES = frozenset({"aside", "figcaption", "button", "nav", "label", "svg"})
_MAY_BE_CLUTTER = _ASIDES | {"div", "section", "p", "figure", "article", "header"}
_CLUTTER = re.compile(
    r"(?<![a-z])(?:comments?|disqus|share|sharing|sharedaddy|social|related\w*|recommend\w*|promo\w*|sponsor\w*|ads?"
    r"|advert\w*|newsletter|subscri\w+|signup|caption|credits?|byline|author|bio|meta|tags|popular|trending|sidebar"
    r"|footer|breadcrumbs?|cookies?|consent|modal|popup|gallery|slideshow|teaser|toc|nocontent|hidden|timestamp|date)"
    r"(?![a-z])"
)
_DESCRIBES_STATE = re.compile(r"(?:has|with|no|is|tag|category|format)[-_]")
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_HEADINGS = "h1, h2, h3, h4"
_SMALL_PAGE = 500  # Characters.
_PARAGRAPH = 80
_LONG_PAGE = 30  # Lines.
_TIDY = 4  # Pieces of clutter.
_MOST_LINKS = 200

_PIECE_OF_MENU = 3  # Links.
_NAVIGATION = frozenset({"nav", "select", "noscript", "navigation", "menu", "menubar"})  # Tags and roles.
_ASIDE = "aside, [role=complementary], [class*=sidebar], [id*=sidebar]"

# How sites have told other search engines to leave text out.
_EXCLUDED = (
    "noindex, .robots-nocontent, .robots-noindex, [data-pagefind-ignore], [data-swiftype-index=false i],"
    " [data-elastic-exclude]"
)
_INCLUDED = "[data-swiftype-index=true i], [data-elastic-include]"
_SWITCH = (
    r"\s*(?:google(?P<google>off|on):\s*(?P<what>index|all|snippet)|zoom(?:stop|(?P<restart>restart))"
    r"|(?P<end>/|end)?\s*(?:(?:htdig_|sphider_)?noindex|udmcomment))\s*"
)
_SWITCH_COMMENT, _HAS_SWITCH = re.compile(_SWITCH, re.I), re.compile(f"<!--{_SWITCH}-->", re.I)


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


def drop_excluded(document: Document, page: Element, markup: str) -> None:
    """Removes the text that the page's markup or comments keep from search engines."""
    if _HAS_SWITCH.search(markup):
        _obey_comments(document)
    for element in [page] if page.matches(_EXCLUDED) else outermost(page.select(_EXCLUDED)):
        parts = outermost(element.select(_INCLUDED))
        included = [Element("div", children=[part.remove(_EXCLUDED)]) for part in parts]
        element.clear()
        element.extend(included or [Text(" ")])
        element.attrs.pop("alt", None)


def _obey_comments(document: Document) -> None:
    is_off = {"index": False, "snippet": False}
    for node in list(document.descendants):
        if isinstance(node, Comment) and (switch := _SWITCH_COMMENT.fullmatch(node.data.lower())):
            turns_on = switch["google"] == "on" or switch["end"] or switch["restart"]
            for what in is_off if switch["what"] == "all" else [switch["what"] or "index"]:
                is_off[what] = not turns_on
        elif is_off["index"] and isinstance(node, Element):
            node.attrs.pop("alt", None)
            node.attrs.pop("value", None)
        elif isinstance(node, Text) and node.data.strip():
            if is_off["index"]:
                node.data = " "
            elif is_off["snippet"]:
                node.wrap(Element("span", {"data-nosnippet": ""}))


def lines_and_menus(pieces: Element) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """All lines of what `take_out` returned, and those among them that are navigation or a site's clock."""
    lines: dict[str, None] = {}
    own: set[str] = set()
    for piece in pieces:
        if not isinstance(piece, Element) or not isinstance(inner := piece[0], Element):
            continue
        found = split_lines(render(piece))
        lines.update(dict.fromkeys(found + alt_texts(piece)))
        if found and _NAVIGATION.isdisjoint((inner.tag, inner.attr("role"))):
            own.update(_own_lines(piece, found, inner.matches(_ASIDE)))
    return tuple(lines), tuple(filterfalse(own.__contains__, lines))


def _own_lines(piece: Element, lines: list[str], is_aside: bool) -> list[str]:
    """A line is the page's own if it has words outside links. A link or two in an aside are no menu."""
    links = piece.select("a")
    if not is_aside or len(links) >= _PIECE_OF_MENU:
        lines = list(filterfalse({link.text.strip() for link in links}.__contains__, lines))
        words = tokens(piece.remove("a, nav").to_text()) if lines else ()
        unlinked = {word for word in words if any(map(str.isalnum, word))}
        lines = [line for line in lines if unlinked and not unlinked.isdisjoint(tokens(line))]
    return lines if is_aside else list(filterfalse(is_only_a_time, lines))


def take_out(page: Element) -> Element:
    """Moves the boilerplate into an element of its own."""
    candidates = _candidates(page)
    facts = _Page(page)
    pieces: dict[object, Element] = {}
    for element, kind in candidates.items():
        if pieces.keys().isdisjoint(element.ancestors) and _is_boilerplate(element, kind, facts):
            pieces[element] = element
    taken = list(pieces.values())
    if taken and not _has_other_text(page, facts.length, taken):
        # A table of contents or a page of links: its biggest list is what it is for.
        taken.remove(max(taken, key=lambda piece: visible_size(piece) * (1 if "foot" in candidates[piece] else 9)))
    for piece in taken:
        piece.insert_before(Element("div"))
    return Element("div", children=[Element("div", children=[piece]) for piece in taken])


def _candidates(page: Element) -> dict[Element, str]:
    """What each element's tag, role, class or id calls it, with ancestors first."""
    found = {}
    # Footers are sometimes a mere paragraph, but only a page's first and last are worth the look.
    paragraphs = page.select("p")
    for element in (*page.iter_elements(_NAMEABLE), *paragraphs[:3], *paragraphs[3:][-5:]):
        tag = element.tag
        if tag in _TAGS:
            found[element] = tag
        elif not element.attrs:
            continue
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


def _is_boilerplate(element: Element, kind: str, page: _Page) -> bool:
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
    boilerplate = set(pieces)
    title = next((h for h in page.select("h1, h2") if boilerplate.isdisjoint(h.ancestors)), None)
    if title is None:
        return rest > 0
    is_index = any(len(piece.select("a")) >= 8 for piece in pieces)
    return rest > visible_size(title) or not is_index


def article_lines(
    page: Element, lines: list[str], headings: list[str], styled: list[Element]
) -> tuple[str, ...] | None:
    """None when the whole body is the article. The page must have been rendered, and is used up."""
    clutter = _clutter(page) + [element for element in styled if is_collapsed(element) and page in element.ancestors]
    if len(lines) >= _LONG_PAGE and len(clutter) <= _TIDY and _opens_with_its_text(lines, headings):
        # Most pages of a manual: there is nothing to search for, and the search costs more than the parsing.
        root = page
        if clutter:
            unwanted = set(split_lines("\n".join(element.to_text() for element in clutter))).difference(headings)
            lines = list(filterfalse(unwanted.__contains__, lines)) if 2 * len(unwanted) < len(lines) else lines
    else:
        _prune(page, clutter)
        root = _root(page) if sum(map(len, lines[:_SMALL_PAGE])) > _SMALL_PAGE else page
        if clutter or root != page:
            lines = split_lines(root.to_text())
    link_texts = {link.text.strip() for link in islice(root.iter_elements("a"), _MOST_LINKS)}.difference(headings)
    prose = tuple(filterfalse(link_texts.__contains__, lines))
    # On an index page the links are the content.
    return (prose if 2 * len(prose) > len(lines) or 2 * _size(prose) > _size(lines) else tuple(lines)) or None


def _size(lines: Sequence[str]) -> int:
    return sum(map(len, lines))


def _opens_with_its_text(lines: list[str], headings: list[str]) -> bool:
    return bool(headings) and headings[0] in lines[:5]


def _root(page: Element) -> Element:
    root = _widened(core, page) if (core := page.main_content()) else page
    return root if root != page and _is_story(root, page) else page.select_one("main, [role=main]") or page


def _clutter(page: Element) -> list[Element]:
    found = []
    for element in page.iter_elements(_MAY_BE_CLUTTER):
        if (tag := element.tag) in _ASIDES:
            found.append(element)
            continue
        if not element.attrs:
            continue
        names, name = element.attr("class"), element.attr("id") if tag == "div" else None
        if (names and _names_clutter(names[:300])) or (name and names != "section" and _names_clutter(name[:100])):
            found.append(element)
    return found


def _prune(page: Element, clutter: list[Element]) -> None:
    size = visible_size(page) - link_size(page) if clutter else 0
    for element in clutter[:2000]:
        # Wrappers are named after what is beside the article too, as in "content-and-sidebar".
        is_discussion = "comment" in f"{element.attr('class')}{element.attr('id')}".lower()
        small = 3 * len(element.text) < size or 3 * (visible_size(element) - link_size(element)) < size
        if (small or is_discussion) and not element.select_one("h1"):
            element.clear()


@lru_cache(maxsize=4096)
def _names_clutter(names: str) -> bool:
    plain = _WORD_START.sub("-", names).lower().split()
    return any(_CLUTTER.search(name) for name in plain if not _DESCRIBES_STATE.match(name))


def _widened(core: Element, page: Element) -> Element:
    """The densest prose may be one section of many. This is the element that holds them all."""
    widest = node = core
    while node != page and isinstance(parent := node.parent, Element):
        siblings = (sibling for sibling in parent if isinstance(sibling, Element) and sibling != node)
        if _has_introduction(node) or any(_continues(sibling, node) for sibling in siblings):
            widest = parent
        node = parent
    return widest


def _has_introduction(section: Element) -> bool:
    """Whether prose comes before a section that starts with a heading."""
    before = [sibling for sibling in section.previous_siblings if isinstance(sibling, Element)]
    if not before or not (heading := section.select_one(_HEADINGS)) or heading.tag == "h1":
        return False
    if not section.text.lstrip().startswith(heading.text.strip()):
        return False
    return any(visible_size(sibling) - link_size(sibling) > _PARAGRAPH for sibling in before[:50])


def _continues(sibling: Element, node: Element) -> bool:
    tag = sibling.tag
    if tag in ("p", "pre", "dl"):
        return visible_size(sibling) - link_size(sibling) > _PARAGRAPH
    if tag != node.tag or tag == "article" or sibling.attr("class") != node.attr("class"):
        return False
    if node.has_class("section") or tag == "section":
        return visible_size(sibling) - link_size(sibling) > _PARAGRAPH
    return any(len(p.text) > _PARAGRAPH + 2 * link_size(p) for p in sibling.select("p")[:20])


def _is_story(root: Element, page: Element) -> bool:
    """False for a note amid tables or lists, which are then what the page is about."""
    size = visible_size(root)
    return size > 2 * _SMALL_PAGE or 4 * size > visible_size(page)
