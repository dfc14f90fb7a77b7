"""PDF, through PDFium. A page holds only placed letters, so `layout` works out its paragraphs and headings."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from itertools import islice
from math import hypot

import pypdfium2 as pdfium
from pypdfium2 import raw

from engine.errors import UnreadableError
from pipelines.extractors.content import Content
from pipelines.extractors.dates import parse_date
from pipelines.extractors.documents import PDF, layout
from pipelines.extractors.documents.draft import ENCRYPTED, Draft, Properties
from pipelines.extractors.documents.layout import Line
from pipelines.extractors.limits import MAX_LABELS, MAX_LINKS, MAX_TEXT
from pipelines.extractors.source import Source

_LINE = re.compile(r"\S[^\r\n]*")
_DATE = re.compile(r"(?:D:)?(\d{8})(\d{6})?(?:([+-]\d\d)'?(\d\d))?")
_BROKEN_WORD = "\ufffe"  # PDFium's mark for a hyphen at the end of a line.


def read(source: Source) -> Content:
    try:
        document = pdfium.PdfDocument(source.body[max(source.body.find(b"%PDF-"), 0) :])
    except pdfium.PdfiumError as error:
        locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise UnreadableError(ENCRYPTED if locked else "damaged PDF file") from None
    with closing(document):
        draft = Draft(source.url)
        pages = list(_pages(document, draft))
        if not any(pages):
            raise UnreadableError(_why_blank(document, pages))
        layout.arrange(pages, draft)
        draft.headings = [entry.get_title() for entry in islice(document.get_toc(), MAX_LABELS)] or draft.headings
        return draft.finish(PDF, _properties(document))


def _pages(document: pdfium.PdfDocument, draft: Draft) -> Iterator[list[Line]]:
    size = 0
    for number in range(len(document)):
        try:
            page = document[number]
        except pdfium.PdfiumError:
            continue  # The other pages are still worth having.
        with closing(page):
            letters = page.get_textpage()
            text = letters.get_text_range(errors="replace")
            _add_links(document, page, letters, draft)
            yield [
                Line(line[0].rstrip().replace(_BROKEN_WORD, ""), _type_size(letters, line.start()))
                for line in _LINE.finditer(text)
            ]
        if (size := size + len(text)) > 1.2 * MAX_TEXT:
            return


def _type_size(letters: pdfium.PdfTextPage, position: int) -> float:
    handle, matrix = letters.raw, raw.FS_MATRIX()
    index = raw.FPDFText_GetCharIndexFromTextIndex(handle, position)
    raw.FPDFText_GetMatrix(handle, index, matrix)
    return round(float(raw.FPDFText_GetFontSize(handle, index)) * hypot(matrix.c, matrix.d), 1)


def _add_links(document: pdfium.PdfDocument, page: pdfium.PdfPage, letters: pdfium.PdfTextPage, draft: Draft) -> None:
    position, link, area = ctypes.c_int(0), raw.FPDF_LINK(), raw.FS_RECTF()
    while len(draft.links) <= MAX_LINKS and raw.FPDFLink_Enumerate(page, position, link):
        action = raw.FPDFLink_GetAction(link)
        if not action or not (length := raw.FPDFAction_GetURIPath(document, action, None, 0)):
            continue
        address = ctypes.create_string_buffer(length)
        raw.FPDFAction_GetURIPath(document, action, address, length)
        raw.FPDFLink_GetAnnotRect(link, area)
        bottom, top = sorted((area.bottom, area.top))
        margin = min((top - bottom) / 3, 4)  # The box of a link overlaps the lines above and below.
        text = letters.get_text_bounded(area.left + 1, bottom + margin, area.right - 1, top - margin)
        draft.link(address.value.decode(errors="replace"), text)


def _why_blank(document: pdfium.PdfDocument, pages: list[list[Line]]) -> str:
    if len(pages) < len(document):
        return "damaged PDF file"
    opening = (document[number] for number in range(min(len(document), 3)))
    scanned = any(any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])) for page in opening)
    return "scanned: its pages are pictures, with no text" if scanned else "it holds no text"


def _properties(document: pdfium.PdfDocument) -> Properties:
    try:
        stated = document.get_metadata_dict()
    except UnicodeError:
        return Properties()
    date = _date(stated["ModDate"]) or _date(stated["CreationDate"])
    return Properties(stated["Title"], stated["Author"], stated["Subject"], stated["Keywords"], modified_at=date)


def _date(text: str) -> datetime | None:
    found = _DATE.match(text)
    return parse_date(f"{found[1]}T{found[2] or '00'}{found[3] or ''}{found[4] or ''}") if found else None
