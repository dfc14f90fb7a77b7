"""The title, author and date that an office file states. Each kind of container keeps them in its own way."""

import codecs
import re
from collections import defaultdict
from datetime import UTC
from io import BytesIO
from typing import Any
from zipfile import ZipFile

import anydoc
from lxml import etree
from olefile import OleFileIO

from pipelines.extractors.dates import parse_date
from pipelines.extractors.documents.draft import Properties
from pipelines.extractors.xml_tree import name

_MAX_PART = 4 * 2**20
_RTF_VALUE = rb"\{\\%b\b ?((?:[^{}\\]|\\.){0,5000})\}"
_RTF_DATE = re.compile(rb"\\revtim\s*\\yr(\d+)\s*\\mo(\d+)\s*\\dy(\d+)")


def of(body: bytes) -> Properties:
    read = _of_package if body.startswith(b"PK") else _of_rtf if body.startswith(b"{") else _of_ole
    try:
        return read(body)
    except Exception:  # Damaged properties do not cost the text.
        return Properties()


def code_page(number: int | None) -> str:
    """The encoding that Windows knows by this number, which OLE stores as a signed one."""
    number = (number or 1252) & 0xFFFF
    try:
        return codecs.lookup({1200: "utf-16-le", 10000: "mac-roman"}.get(number, f"cp{number}")).name
    except LookupError:
        return "cp1252"


def parse_part(package: ZipFile, part: str) -> Any:
    """None if it is not XML."""
    xml = package.open(part).read(_MAX_PART) or b" "
    return etree.fromstring(xml, etree.XMLParser(recover=True, resolve_entities=False))


def _of_package(body: bytes) -> Properties:
    """Office Open XML, OpenDocument and EPUB all use Dublin Core."""
    with ZipFile(BytesIO(body)) as package:
        parts = (part for part in package.namelist() if not part.startswith("__MACOSX/"))
        part = next(part for part in parts if part in ("docProps/core.xml", "meta.xml") or part.endswith(".opf"))
        root = parse_part(package, part)
    values: dict[str, list[str]] = defaultdict(list)
    for element in root.iter():
        if text := (element.text or "").strip():
            values[name(element)].append(text)

    def first(*names: str) -> str:
        return next((value for each in names for value in values[each]), "")

    return Properties(
        title=first("title"),
        author=first("initial-creator") or ", ".join(values["creator"]),  # OpenDocument's creator is the last editor.
        description=re.sub("<[^<>]*>", " ", first("description")),
        keywords=",".join(values["keywords"] + values["keyword"] + values["subject"]),
        # An editor states the language of its menus, and only a publisher that of the text.
        language=first("language") if part.endswith(".opf") else "",
        modified_at=parse_date(first("modified", "date", "created", "creation-date")),
    )


def _of_ole(body: bytes) -> Properties:
    with OleFileIO(BytesIO(body)) as container:
        stated = container.get_metadata()
    title, author, description, keywords = (
        value.decode(code_page(stated.codepage), "replace") if isinstance(value, bytes) else value or ""
        for value in (stated.title, stated.author, stated.comments, stated.keywords)
    )
    saved = stated.last_saved_time
    date = saved.replace(tzinfo=UTC) if saved and saved.year > 1980 else None
    return Properties(title, author, description, keywords, modified_at=date)


def _of_rtf(body: bytes) -> Properties:
    info = body.partition(rb"{\info")[2][:50_000]
    page = re.search(rb"\\ansicpg\d+", body[:1000])

    def value(word: bytes) -> str:
        if not (found := re.search(_RTF_VALUE % word, info, re.DOTALL)):
            return ""
        # A value is RTF itself, with escapes in the file's code page.
        blocks = anydoc.to_document(rb"{\rtf1\ansi%b %b}" % (page[0] if page else b"", found[1]), "rtf").blocks
        return "".join(inline.text or "" for block in blocks for inline in block.content or ())

    revised = _RTF_DATE.search(info)
    date = parse_date(b"-".join(revised.groups()).decode()) if revised else None
    return Properties(value(b"title"), value(b"author"), value(b"doccomm"), value(b"keywords"), modified_at=date)
