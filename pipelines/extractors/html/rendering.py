"""From elements to the text that a reader sees: blocks end a line, and inline tags do not split a word."""

import re
from itertools import islice

from turbohtml import Document, Element, Text

from pipelines.extractors.content import MAX_TEXT
from pipelines.extractors.lines import CELL_END, address_in, label, split_lines

_UNSEEN = "script, style, template, title, desc, metadata, annotation, rp, datalist, noembed, a.headerlink"
# The renderer would number lists and pad tables, and takes the rest of these for inline.
_PLAIN_BLOCKS = (
    *("ul", "ol", "menu", "dir", "table", "caption", "tr", "center", "form", "fieldset", "legend", "hgroup"),
    *("dialog", "search", "select", "option", "textarea", "noscript", "marquee", "text", "foreignObject"),
)
_PREFORMATTED = ("xmp", "listing", "plaintext")
_CELLS = ("td", "th")
_SET_APART = ("button", "label", "input", "img", "iframe", "svg")
_RESHAPED = frozenset(_PLAIN_BLOCKS + _PREFORMATTED + _CELLS + _SET_APART)
HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
# Marks in the rendered text. They are noncharacters, which Unicode keeps for internal use.
_OPEN, _CLOSE, _SECTION = "\ufdd0", "\ufdd1", "\ufdd2"
_SHADOW_ROOT = re.compile(r"(<template\s(?:[^<>]{0,200}\s)?)shadowrootmode")
_INLINE = r"</?(?:span|a|b|i|em|strong|small|sup|u|font|abbr|time|cite|mark|code|data|bdi)\b[^<>]*+>"
# Inline tags with a letter or digit on each side. It is tried at every tag, so the cheapest tests come first.
_JOINT = re.compile(rf"<(?<![\n >.)]<)(?<=[^\W_]<){_INLINE[1:]}(?:{_INLINE})*+(?=([^\W_]{{1,40}}))")
_WORD = re.compile(r"[^\W_]+")
_NEXT_ITEM = re.compile(r"</\w+>.*<(?:a\s|\w+\s[^<>]*class=)", re.S)
_ICON = re.compile(r"<[^<>]*class=[^<>]*(?:icon|symbols)[^<>]*>[\w\s]*$")
_ORDINAL = re.compile(r"st|nd|rd|th|e|er|re|ème|[oaºª]")
_MOST_JOINTS = 100_000
_MOST_READINGS = 500
_SELF_CLOSED = re.compile(r"<(script|title|textarea|iframe|style)(\s[^<>]*)?/>")


def close_empty_elements(xhtml: str) -> str:
    """An HTML parser would take the rest of the page for the inside of <script/>."""
    return _SELF_CLOSED.sub(r"<\1\2></\1>", xhtml)


def open_shadow_roots(markup: str) -> str:
    """The incremental parser would put a declarative shadow root where no selector finds it."""
    return _SHADOW_ROOT.sub(r"\1shadowroot", markup)


def separate_words(markup: str) -> tuple[str, dict[str, str]]:
    """Puts a space where an inline tag stands between two words, and not where it stands inside one.

    Only the style sheet knows for sure, so each doubtful case also gives its other reading.
    """
    readings: dict[str, str] = {}

    def separated(joint: re.Match[str]) -> str:
        tags, right = joint[0], joint[1]
        before = markup[max(0, joint.start() - 200) : joint.start()]
        left = match[0][::-1] if (match := _WORD.match(before[::-1])) else ""
        if max(left[-1], right[0]) >= "\u2e80":
            return tags  # Chinese and Japanese have no spaces.
        if _ICON.search(before) or (len(left) > 1 and _NEXT_ITEM.match(tags)) or "</a><a" in tags:
            return f"{tags} "
        if "sup" in tags:
            apart = not (left.isdigit() and _ORDINAL.fullmatch(right))
        else:
            starts_a_word = right[0].isupper() and (left[-1].islower() or (len(left) > 1 and right[1:].islower()))
            apart = starts_a_word or (left[-1].isdigit() != right[0].isdigit() and min(len(left), len(right)) > 2)
        if apart and not left.isdigit() and (len(left) > 1 or "sup" in tags):
            readings[f"{left} {right}"] = left + right
        elif not apart and min(len(left), len(right)) > 2:
            readings[left + right] = f"{left} {right}"
        return f"{tags} " if apart else tags

    return _JOINT.sub(separated, markup, _MOST_JOINTS), readings


def take_out_ruby(document: Document) -> dict[str, str]:
    """Leaves the words whole, and returns how each is pronounced."""
    words: list[list[str]] = []
    last = None
    for ruby in document.select("ruby"):
        if last is None or ruby.previous_sibling != last:
            words.append(["", ""])
        words[-1][1] += "".join(note.text.strip() for note in ruby.select("rt"))
        for node in ruby.remove("rt, rtc, rp"):
            if isinstance(node, Text):
                node.data = node.data.strip()
        words[-1][0] += ruby.text
        last = ruby
    return {word: label(sound) for word, sound in words if word}


def other_readings(readings: dict[str, str], text: str) -> list[str]:
    """Those of words that the text holds."""
    return [other for shown, other in islice(readings.items(), _MOST_READINGS) if other and shown in text]


def visible_part(document: Document) -> Element:
    """The page's body, without what no browser shows."""
    page = document.select_one("body") or document.select_one("frameset") or Element("body")
    templates, frames = document.select("template"), document.select("iframe")
    for fallback in document.select("noframes")[:10]:
        # It is the only text of a frameset, and the parser leaves it as markup.
        readable = Element("div")
        readable.set_inner_html(fallback.text)
        fallback.decompose()
        page.append(readable)
    for frame in frames:
        frame.clear()
    for template in templates:
        if template.attr("shadowrootmode") or template.attr("shadowroot"):
            template.replace_with(*(node for content in template for node in content))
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


def render_lines(page: Element, starts: list[Element]) -> tuple[str, list[str], list[int]]:
    """The text, its lines, and the number of the line where each of these blocks starts."""
    marks = [Text(_SECTION) for _ in starts]
    for block, mark in zip(starts, marks, strict=True):
        block.insert_before(mark)
    text = render(page)
    for mark in marks:
        mark.decompose()
    first, *others = text[:MAX_TEXT].split(_SECTION)
    lines, numbers = split_lines(first), []
    for part in others:
        numbers.append(len(lines))
        lines += split_lines(part)
    return text, lines, numbers


def unquotable(page: Element) -> list[str]:
    """The text within `data-nosnippet`, line by line. The page must have been rendered."""
    marked = outermost(page.select("[data-nosnippet]"))
    marks = []
    for element in marked:
        marks += [Text(_OPEN), Text(_CLOSE)]
        element.insert_before(marks[-2])
        element.insert_after(marks[-1])
    text = page.to_text() if marks else ""
    for mark in marks:
        mark.decompose()
    stretches = split_lines("\n".join(part.partition(_CLOSE)[0] for part in text.split(_OPEN)[1:]))
    return list(dict.fromkeys([*stretches, *(alt for element in marked for alt in alt_texts(element))]))


def alt_texts(root: Element) -> list[str]:
    described = root.iter_elements(("img", "area", "input"), include_self=True)
    return list(filter(None, dict.fromkeys(label(element.attr("alt"), 2000) for element in described)))


def spell_out_addresses(links: list[Element]) -> None:
    """An address that only a link holds is indexed as an alt text is."""
    for link in links:
        if (address := address_in(link.attr("href") or "")) not in link.text:
            link.append(Element("area", {"alt": address}))


def outermost(elements: list[Element]) -> list[Element]:
    everything = set(elements)
    return [element for element in elements if everything.isdisjoint(element.ancestors)]


def visible_size(element: Element) -> int:
    return len(element.text.encode("utf-8", "replace").translate(None, b" \t\n\r"))


def link_size(element: Element) -> int:
    return len("".join([a.text for a in element.select("a")]).encode("utf-8", "replace").translate(None, b" \t\n\r"))


def heading_text(element: Element) -> str:
    text = element.text if element.select_one("br") is None else " ".join(element.strings)
    return label(text).rstrip("¶ ") or " ".join(alt_texts(element)[:1])


def _caption(field: Element) -> str:
    is_button = (field.attr("type") or "").lower() in ("submit", "button", "reset")
    return (field.attr("value") or "") if is_button else ""
