"""What a page shows a crawler and not its visitors: hidden text, and scripts that redirect at once."""

import re
from functools import lru_cache
from itertools import islice

from turbohtml import Element

from pipelines.extractors.html.rendering import link_size, outermost, visible_size
from pipelines.extractors.spam import is_names

_OUT_OF_SIGHT = re.compile(
    r"(?:^|;)(?:font-size:[01](?:\.\d+)?(?:px|pt)|font-size:0(?:em|rem|%)?|(?:text-indent|left|top|margin-left):-\d{4,}\w*"
    r"|color:transparent)(?:;|!|$)"
)
_COLLAPSED = re.compile(r"(?:^|;)(?:display:none|visibility:hidden|opacity:0(?:;|!|$))")
_INK = re.compile(r"(?:^|;)color:([^;!]+)")
_PAPER = re.compile(r"(?:^|;)background(?:-color)?:([^;!]+)")
_COLOURS = {"white": "#ffffff", "black": "#000000", "rgb(255,255,255)": "#ffffff", "rgb(0,0,0)": "#000000"}
_SIMPLE_SELECTOR = re.compile(r"[a-z]*[.#][A-Za-z][\w-]*")
_FOR_SCREEN_READERS = re.compile(r"sr-|reader|visually|a11y|assistive|accessib|skip|offscreen", re.I)
_CLIPPED = re.compile(r"(?:^|;)(?:clip(?:-path)?:|(?:width|height):1px)")  # The usual recipe for screen readers.
_ACCESSIBLE = "label, legend, caption, th, [role], [aria-live], [aria-label], [aria-labelledby]"
_CONTROL = "button, summary, input[type=button], [onclick], [aria-controls], a[href^='#'], a[href^='javascript:']"
_FORWARD = re.compile(
    r"\s*(?:<!--\s*)?(?:(?:window|document|top|self)\.)*location(?:(?:\.href)?\s*=|\.(?:replace|assign)\()\s*['\"]"
)
_EMPTY_MOUNT = re.compile(r"<(?:div|main)\s[^<>]{0,200}\bid=[^<>]{1,200}>\s*(?:loading[^<]{0,20})?</|<app-root", re.I)
_MOST = 20  # Hidden elements, or hiding rules, that are looked at.


def forwards_at_once(scripts: list[Element]) -> bool:
    return any(_FORWARD.match(script.text) for script in scripts)


def has_empty_mount(markup: str) -> bool:
    return bool(_EMPTY_MOUNT.search(markup))


def is_collapsed(element: Element) -> bool:
    """Hidden until a visitor opens it, like a tab or a menu."""
    return element.attr("hidden") is not None or bool(_COLLAPSED.search(_style(element)))


def styled_elements(page: Element) -> list[Element]:
    return page.select("[style], [hidden], font[color]")[:2000]


def invisible_text(page: Element, styled: list[Element], styles: list[str]) -> str:
    """Text that is too small, off the screen or the colour of its background, or collapsed with no way to open it."""
    hidden = [element for element in styled if _is_invisible(element)]
    for selector in _hiding_selectors("".join(styles)[:20_000])[:_MOST]:
        hidden += page.select(selector)[:_MOST]
    suspects = [element for element in outermost(hidden[: 10 * _MOST]) if not _is_hidden_honestly(element)]
    return "\n".join(" ".join(element.strings)[:20_000] for element in dict.fromkeys(suspects))


def _is_invisible(element: Element) -> bool:
    style = _style(element)
    if _OUT_OF_SIGHT.search(style):
        return True
    if _COLLAPSED.search(style):
        return not (element.attr("id") or element.attr("class") or element.attr("role") or element.attr("itemprop"))
    ink = match[1] if (match := _INK.search(style)) else element.attr("color")
    return bool(ink) and _colour(ink or "") == _background(element)


def _background(element: Element) -> str | None:
    """None when a style sheet may have set it."""
    for node in (element, *element.ancestors):
        if not isinstance(node, Element):
            break
        if colour := match[1] if (match := _PAPER.search(_style(node))) else node.attr("bgcolor"):
            return _colour(colour)
        if node.attr("class") or node.attr("id") or node.attr("background"):
            return None
    return "#ffffff"


@lru_cache(maxsize=16)
def _hiding_selectors(sheet: str) -> list[str]:
    selectors = []
    for rule in sheet.split("}"):
        selector, _, declarations = rule.rpartition("{")
        style = "".join(declarations.lower().split())
        if _OUT_OF_SIGHT.search(style) and not _CLIPPED.search(style) and _SIMPLE_SELECTOR.fullmatch(selector.strip()):
            selectors.append(selector.strip())
    return selectors


def _is_hidden_honestly(element: Element) -> bool:
    """Whether it is for screen readers, or is a panel or a menu that a visitor can open."""
    names = f"{element.attr('class')} {element.attr('id')}"
    if _FOR_SCREEN_READERS.search(names) or _CLIPPED.search(_style(element)) or element.matches(_ACCESSIBLE):
        return True
    if is_collapsed(element):
        for siblings in (element.previous_siblings, element.next_siblings):
            near = islice((node for node in siblings if isinstance(node, Element)), 2)
            if any(node.matches(_CONTROL) or node.select_one(_CONTROL) for node in near):
                return True
    if element.select_one("a[href*='//']") or element.attr("color") or _INK.search(_style(element)):
        return False
    return 2 * link_size(element) > visible_size(element) or is_names(" ".join(element.strings))


def _style(element: Element) -> str:
    return "".join((element.attr("style") or "").lower().split())


def _colour(name: str) -> str:
    name = _COLOURS.get(name.lower(), name.lower())
    return "#" + "".join(digit * 2 for digit in name[1:]) if len(name) == 4 and name[0] == "#" else name
