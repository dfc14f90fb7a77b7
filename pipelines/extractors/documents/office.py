"""Word, PowerPoint, Excel, OpenDocument, RTF and EPUB files. anydoc reads the text, and the rest is read here."""

import codecs
import fnmatch
import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC
from io import BytesIO
from itertools import filterfalse, pairwise
from typing import Any
from zipfile import ZipFile

import anydoc
from lxml import etree
from olefile import OleFileIO

from pipelines.extractors.content import Content, Source, UnreadableError
from pipelines.extractors.dates import parse_date
from pipelines.extractors.decoding import name
from pipelines.extractors.documents import OFFICE, OLE, ZIP
from pipelines.extractors.documents.draft import ENCRYPTED, Draft, Properties, is_placeholder

_WORD_HEADER = struct.Struct("<2xH6xH12xII")  # The version, the flags, and where the text starts and ends.
_WORD_95 = range(101, 106)
_FAST_SAVED, _HAS_PASSWORD = 0x0004, 0x0100
_MARKS = str.maketrans({"\x07": "\t", "\x1e": "-", "\x1f": None})

_WORD_97_LENGTHS, _WORD_97_PIECES = 0x4C, 0x1A2  # Offsets of ccpText and fcClx, in the terms of [MS-DOC].
_NARROW = 1 << 30  # The piece has one byte for each character.
_XLS_SHEET, _XLS_END = 0x85, 0x0A
_HEADER_PART = re.compile(r"word/(?:header|footer)\d*\.xml|styles\.xml")
_HEADER_ELEMENT = re.compile(r"hdr|ftr|(?:header|footer)(?:-left|-first)?")
_RTF_HEADER = re.compile(rb"\{\\(?:header|footer)[lrf]?\b")
_MAX_PART = 4 * 2**20
_RTF_VALUE = rb"\{\\%b\b ?((?:[^{}\\]|\\.){0,5000})\}"
_RTF_DATE = re.compile(rb"\\revtim\s*\\yr(\d+)\s*\\mo(\d+)\s*\\dy(\d+)")


def read(source: Source) -> Content:
    body, draft = source.body, Draft(source.url)
    kind = anydoc.format_from_bytes(body)
    draft.is_book = kind == "epub"
    is_ole = source.media_type == OLE
    if is_ole and "EncryptedPackage".encode("utf-16-le") in body and kind not in ("doc", "ppt"):
        raise UnreadableError(ENCRYPTED)
    if kind is None:
        whole = source.media_type == ZIP and b"PK\x05\x06" in body[-70_000:]
        raise UnreadableError(f"unsupported type {ZIP}" if whole else "damaged, or not a document")
    stated = _properties(body)
    if kind == "doc" and (text := _word_95_text(body)) is not None:
        draft.add(text)
    else:
        document = _parse(body, kind)
        for blocks in (document.blocks, *(note.blocks for note in document.notes)):
            for text in _texts(blocks, draft):
                draft.add(text)
                if draft.is_full:
                    break
    if kind == "xlsx" and not is_ole:
        _add_sheet_links(body, draft)
    with suppress(Exception):  # Damage to these does not cost the text.
        if kind in ("xlsx", "ods"):
            draft.headings += [it for it in _sheet_names(body) if it not in draft.headings and not is_placeholder(it)]
        else:
            draft.boilerplate += _headers_and_footers(body, kind)
    return draft.finish(OFFICE["xls" if is_ole and kind == "xlsx" else kind], stated)


def _parse(body: bytes, kind: anydoc.Format) -> anydoc.Document:
    try:
        return anydoc.to_document(body, kind)
    except anydoc.EncryptedError:
        raise UnreadableError(ENCRYPTED) from None
    except anydoc.ResourceLimitError as error:
        raise UnreadableError(f"too large or tangled once unpacked ({error.limit})") from None
    except anydoc.ConvertError as error:
        raise UnreadableError(f"damaged {kind.upper()} file: {str(error)[:200]}") from None


def _add_sheet_links(body: bytes, draft: Draft) -> None:
    """anydoc leaves out the links of cells."""
    with ZipFile(BytesIO(body)) as package:
        for part in fnmatch.filter(package.namelist(), "xl/worksheets/_rels/*.rels"):
            relations = _parse_part(package, part)
            for relation in () if relations is None else relations:
                if relation.get("Type", "").endswith("/hyperlink"):
                    draft.link(relation.get("Target", ""), "")


def _sheet_names(body: bytes) -> list[str]:
    """anydoc names the sheets only if there are several."""
    if body.startswith(b"PK"):
        with ZipFile(BytesIO(body)) as package:
            root = _parse_part(package, "xl/workbook.xml" if "xl/workbook.xml" in package.namelist() else "content.xml")
        sheets = (sheet for sheet in root.iter("{*}sheet", "{*}table") if sheet.get("state", "visible") == "visible")
        return [value for sheet in sheets for key, value in sheet.items() if key.rpartition("}")[2] == "name"]
    with OleFileIO(BytesIO(body)) as container:
        stream = container.openstream("Workbook").read()
    names, at, record = [], 0, None
    while record != _XLS_END:
        record, length = struct.unpack_from("<HH", stream, at)
        data, at = stream[at + 4 : at + 4 + length], at + 4 + length
        if record == _XLS_SHEET and not data[4] & 3:  # Not hidden.
            names.append(data[8:].decode("utf-16-le" if data[7] & 1 else "latin-1"))
    return names


def _headers_and_footers(body: bytes, kind: anydoc.Format) -> list[str]:
    """anydoc leaves them out."""
    if kind == "doc":
        return [_word_97_headers(body)]
    if kind == "rtf":
        # As ordinary groups they are read like the rest of the text.
        opened, count = _RTF_HEADER.subn(rb"{\\par ", body)
        plain, whole = (list(_texts(_parse(it, kind).blocks, Draft(""))) if count else [] for it in (body, opened))
        return list(filterfalse(set(plain).__contains__, whole))
    if kind not in ("docx", "odt"):
        return []
    with ZipFile(BytesIO(body)) as package:
        roots = [_parse_part(package, part) for part in package.namelist() if _HEADER_PART.fullmatch(part)]
    areas = [area for root in roots for area in root.iter(etree.Element) if _HEADER_ELEMENT.fullmatch(name(area))]
    return [_paragraph_text(paragraph) for area in areas for paragraph in area.iter("{*}p", "{*}h")]


def _paragraph_text(paragraph: Any) -> str:
    for element in paragraph.iter("{*}tab", "{*}br", "{*}s", "{*}line-break", "{*}instrText", "{*}delText"):
        element.text = " "
    return "".join(paragraph.itertext())


def _word_97_headers(body: bytes) -> str:
    """They follow the main text and the footnotes, in a run of characters that a table maps to pieces of the file."""
    with OleFileIO(BytesIO(body)) as container:
        stream = container.openstream("WordDocument").read()
        table = container.openstream("1Table" if stream[11] & 2 else "0Table").read()
    main, footnotes, length = struct.unpack_from("<3I", stream, _WORD_97_LENGTHS)
    (at,) = struct.unpack_from("<I", stream, _WORD_97_PIECES)
    while table[at] == 1:  # Formatting comes before the pieces.
        at += 3 + struct.unpack_from("<H", table, at + 1)[0]
    count = (struct.unpack_from("<I", table, at + 1)[0] - 4) // 12
    bounds = struct.unpack_from(f"<{count + 1}I", table, at + 5)
    text, start = "", main + footnotes
    for piece, (first, end) in enumerate(pairwise(bounds)):
        (place,) = struct.unpack_from("<I", table, at + 5 + 4 * len(bounds) + 8 * piece + 2)
        width, encoding, place = (1, "cp1252", (place ^ _NARROW) // 2) if place & _NARROW else (2, "utf-16-le", place)
        since, until = max(start, first) - first, min(start + length, end) - first
        if since < until:
            text += stream[place + width * since : place + width * until].decode(encoding, "replace")
    return _shown_text(text)


def _shown_text(text: str) -> str:
    """In Word's text, a field is its instruction, between 0x13 and 0x14, and then the text that it shows."""
    return re.sub("\x13[^\x13-\x15]*", "", text).translate(_MARKS)


def _texts(blocks: Iterable[anydoc.Block], draft: Draft) -> Iterator[str]:
    """The text of each block. Headings, links and alt texts go to the draft on the way."""
    for block in blocks:
        if (content := block.content) is not None:
            text = _inline(content, draft)
            if block.kind == "heading":
                draft.headings.append(text)
            yield text
        elif table := block.table:
            for row in table.grid:
                cells = (" ".join(_texts(cell.blocks, draft)) for slot in row if (cell := slot.cell))
                yield ("\t" if table.kind == "data" else "\n").join(filter(None, cells))
        elif listing := block.list:
            for item in listing.items:
                yield from _texts(item.blocks, draft)
        elif inner := block.blocks:
            yield from _texts(inner, draft)
        else:
            yield block.text or ""


def _inline(content: Iterable[anydoc.Inline], draft: Draft) -> str:
    parts = []
    for inline in content:
        kind = inline.kind
        if kind == "link":
            parts.append(_inline(inline.content or (), draft))
            if (target := inline.target) and (
                target.kind == "external" or (target.kind == "relative" and not draft.is_book)
            ):
                draft.link(target.value, parts[-1])
        elif kind == "image":
            draft.alt_text.append(inline.alt or "")
        else:
            parts.append("\n" if kind == "line_break" else inline.text or "")
    return "".join(parts)


def _word_95_text(body: bytes) -> str | None:
    """anydoc reads neither Word 6 nor Word 95, whose text is one run of bytes. None for a later version."""
    with OleFileIO(BytesIO(body)) as container:
        stream = container.openstream("WordDocument").read()
        encoding = _code_page(container.get_metadata().codepage)
    version, flags, start, end = _WORD_HEADER.unpack_from(stream)
    if version not in _WORD_95:
        return None
    if flags & _HAS_PASSWORD:
        raise UnreadableError(ENCRYPTED)
    if flags & _FAST_SAVED:  # The run would be out of order, and hold text that its author has deleted.
        raise UnreadableError("a fast-saved Word 6 or Word 95 file")
    return _shown_text(stream[start:end].decode(encoding, "replace"))


def _properties(body: bytes) -> Properties:
    read = (
        _properties_of_package
        if body.startswith(b"PK")
        else _properties_of_rtf
        if body.startswith(b"{")
        else _properties_of_ole
    )
    try:
        return read(body)
    except Exception:  # Damaged properties do not cost the text.
        return Properties()


def _code_page(number: int | None) -> str:
    """The encoding that Windows knows by this number, which OLE stores as a signed one."""
    number = (number or 1252) & 0xFFFF
    try:
        return codecs.lookup({1200: "utf-16-le", 10000: "mac-roman"}.get(number, f"cp{number}")).name
    except LookupError:
        return "cp1252"


def _parse_part(package: ZipFile, part: str) -> Any:
    """None if it is not XML."""
    xml = package.open(part).read(_MAX_PART) or b" "
    return etree.fromstring(xml, etree.XMLParser(recover=True, resolve_entities=False))


def _properties_of_package(body: bytes) -> Properties:
    """Office Open XML, OpenDocument and EPUB all use Dublin Core."""
    with ZipFile(BytesIO(body)) as package:
        parts = (part for part in package.namelist() if not part.startswith("__MACOSX/"))
        part = next(part for part in parts if part in ("docProps/core.xml", "meta.xml") or part.endswith(".opf"))
        root = _parse_part(package, part)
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


def _properties_of_ole(body: bytes) -> Properties:
    with OleFileIO(BytesIO(body)) as container:
        stated = container.get_metadata()
    title, author, description, keywords = (
        value.decode(_code_page(stated.codepage), "replace") if isinstance(value, bytes) else value or ""
        for value in (stated.title, stated.author, stated.comments, stated.keywords)
    )
    saved = stated.last_saved_time
    date = saved.replace(tzinfo=UTC) if saved and saved.year > 1980 else None
    return Properties(title, author, description, keywords, modified_at=date)


def _properties_of_rtf(body: bytes) -> Properties:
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
