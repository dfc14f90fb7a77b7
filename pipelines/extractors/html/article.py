"""The article: the part of the body that a reader came for. It feeds the summary and the first lines."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import filterfalse, islice

from turbohtml import Element

from pipelines.extractors.html.disguises import is_collapsed
from pipelines.extractors.html.furniture import link_size, visible_size
from pipelines.extractors.lines import split_lines

_ASIDES = frozenset({"aside", "figcaption", "button", "nav", "label", "svg"})
_NAMEABLE = _ASIDES | {"div", "section", "p", "figure", "article", "header"}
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
    for element in page.iter_elements(_NAMEABLE):
        if (tag := element.tag) in _ASIDES:
            found.append(element)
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
