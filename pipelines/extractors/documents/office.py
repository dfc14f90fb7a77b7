"""Word, PowerPoint, Excel, OpenDocument, RTF and EPUB files, through anydoc's one model of blocks."""

import fnmatch
from collections.abc import Iterable, Iterator
from io import BytesIO
from zipfile import ZipFile

import anydoc

from engine.errors import UnreadableError
from pipelines.extractors.content import Content
from pipelines.extractors.documents import OFFICE, OLE, ZIP, old_word, properties
from pipelines.extractors.documents.draft import ENCRYPTED, Draft
from pipelines.extractors.source import Source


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
    stated = properties.of(body)
    if kind == "doc" and (text := old_word.text_of(body)) is not None:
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
            relations = properties.parse_part(package, part)
            for relation in () if relations is None else relations:
                if relation.get("Type", "").endswith("/hyperlink"):
                    draft.link(relation.get("Target", ""), "")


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
