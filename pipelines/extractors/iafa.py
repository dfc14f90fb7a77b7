"""IAFA templates, as ALIWEB read them: mail-style fields, with a blank line between records."""

import re
from collections.abc import Iterator
from itertools import islice

from pipelines import urls
from pipelines.extractors.content import MAX_DESCRIPTION, MAX_LISTED, Content
from pipelines.extractors.dates import parse_date
from pipelines.extractors.decoding import decode
from pipelines.extractors.lines import as_keywords, label, split_lines

_START = re.compile(rb"(?im)(?:^|\r|\xef\xbb\xbf|\xff\xfe|\xfe\xff)[ \t]*template-type[ \t]*:")
_FIELD = re.compile(r"([A-Za-z][\w-]{0,60}?)(?:-v(\d+|\*))?[ \t]*:(?!//)(.*)", re.IGNORECASE)

Fields = dict[str, dict[str, list[str]]]  # By name and then by variant, each value in pieces.


def is_iafa(body: bytes) -> bool:
    head = body[:8192].replace(b"\0", b"")
    return not head.lstrip().startswith(b"<") and bool(_START.search(head))


def read(url: str, body: bytes, content_type: str) -> dict[str, Content]:
    text, _ = decode(url, body, content_type, markup=False)
    described: dict[str, Content] = {}
    for fields in islice(_templates(text), MAX_LISTED):
        addresses = fields.get("uri") or fields.get("url") or {}
        if not addresses and "siteinfo" in "".join(_values(fields, "template-type", "")).lower():
            addresses = {"": ["./"]}
        for variant, pieces in islice(addresses.items(), 100):
            address = "".join(pieces).strip("<>").removeprefix("URL:")
            if address and (target := urls.resolve(url, address)):
                content = _content(fields, variant)
                if content.title or content.lines or content.keywords:
                    described.setdefault(target, content)
    return described


def _templates(text: str) -> Iterator[Fields]:
    fields: Fields = {}
    value: list[str] = []
    for line in re.split(r"\r\n?|\n", text):
        is_continued = line[:1].isspace() and fields
        field = None if is_continued else _FIELD.match(line.strip())
        if not line.strip() or (field and field[1].lower() == "template-type"):
            yield from [fields] if fields else []
            fields, value = {}, []
        if field:
            value = fields.setdefault(field[1].lower(), {}).setdefault(field[2] or "", [])
            value.append(("," if value and field[1].lower() == "keywords" else "") + field[3].strip())
        elif not line.startswith("#"):
            value.append(line.strip())
    yield fields


def _content(fields: Fields, variant: str) -> Content:
    titles = _values(fields, "title", variant) or _values(fields, "name", variant)
    titles = titles or _values(fields, "organization-name", variant)
    descriptions = _values(fields, "description", variant)
    keywords = (word for value in _values(fields, "keywords", variant) for word in value.split(","))
    return Content(
        content_type="text/html",
        title=label(titles[0]) if titles else "",
        lines=tuple(split_lines("\n".join([*descriptions, *titles[1:]]))),
        description=label(descriptions[0], MAX_DESCRIPTION) if descriptions else "",
        keywords=as_keywords(keywords),
        author=label("; ".join(_values(fields, "author-name", ""))),
        modified_at=parse_date(next(iter(_values(fields, "last-revision-date", variant)), None)),
    )


def _values(fields: Fields, name: str, variant: str) -> list[str]:
    """All that the field says, with the variant that goes with this URI first."""
    variants = sorted(fields.get(name, {}).items(), key=lambda each: each[0] != variant)
    return [value for _, pieces in variants if (value := " ".join(pieces).strip())]
