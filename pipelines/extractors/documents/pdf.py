"""PDF, through PDFium. A page holds only placed letters, so its paragraphs, headings and headers are worked out."""

import ctypes
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from itertools import islice
from math import hypot
from typing import NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from engine.errors import UnreadableError
from pipelines.extractors.content import Content
from pipelines.extractors.dates import parse_date
from pipelines.extractors.documents import PDF
from pipelines.extractors.documents.draft import ENCRYPTED, Draft, Properties
from pipelines.extractors.limits import MAX_LABELS, MAX_LINKS, MAX_TEXT
from pipelines.extractors.source import Source

_TEXT_LINE = re.compile(r"\S[^\r\n]*")
_DATE = re.compile(r"(?:D:)?(\d{8})(\d{6})?(?:([+-]\d\d)'?(\d\d))?")
_BROKEN_WORD = "\ufffe"  # PDFium's mark for a hyphen at the end of a line.

_LARGER = 1.15  # Times the size of the body's type.
_MAX_HEADING = 200
_MAX_PARAGRAPH = 2000
_RUNNING_PAGES = 3
_DIGITS = re.compile(r"\d+")
_UNSPACED = re.compile("[\u2e80-\u9fff\uff00-\uffef]{2}")  # Chinese and Japanese wrap anywhere.
_ITEM = re.compile(r"[•▪◦*–-]|\(?\d+[.)] ")
_SENTENCE_ENDS = tuple(".!?:。！？")


class _Line(NamedTuple):
    text: str
    size: float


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
        _arrange(pages, draft)
        draft.headings = [entry.get_title() for entry in islice(document.get_toc(), MAX_LABELS)] or draft.headings
        return draft.finish(PDF, _properties(document))


def _pages(document: pdfium.PdfDocument, draft: Draft) -> Iterator[list[_Line]]:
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
                _Line(line[0].rstrip().replace(_BROKEN_WORD, ""), _type_size(letters, line.start()))
                for line in _TEXT_LINE.finditer(text)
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


def _why_blank(document: pdfium.PdfDocument, pages: list[list[_Line]]) -> str:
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


def _arrange(pages: list[list[_Line]], draft: Draft) -> None:
    letters: Counter[float] = Counter()
    for line in (line for page in pages for line in page):
        letters[line.size] += len(line.text)
    large = letters.most_common(1)[0][0] * _LARGER
    opening = [line for line in islice(_paragraphs(next(filter(None, pages)), large), 30) if _is_heading(line, large)]
    draft.shown_title = max(opening, key=lambda line: line.size).text if opening else ""
    for paragraph in _paragraphs(list(_body(pages, draft.boilerplate)), large):
        draft.add(paragraph.text)
        if _is_heading(paragraph, large):
            draft.headings.append(paragraph.text)


def _is_heading(line: _Line, large: float) -> bool:
    return line.size > large and len(line.text) <= _MAX_HEADING and sum(map(str.isalpha, line.text)) > 1


def _body(pages: list[list[_Line]], boilerplate: list[str]) -> Iterator[_Line]:
    """Leaves out page numbers and running headers, so that a phrase is found across a page break."""
    edges = [{at: _masked(page[at]) for at in (0, len(page) - 1)} if len(page) > 4 else {} for page in pages]
    seen = Counter(line for edge in edges for line in set(edge.values()))
    least = max(_RUNNING_PAGES, len(pages) // 4)
    for page, edge in zip(pages, edges, strict=True):
        for at, line in enumerate(page):
            if at in edge and seen[edge[at]] >= least:
                boilerplate.append(line.text)
            else:
                yield line


def _masked(line: _Line) -> _Line:
    return _Line(_DIGITS.sub("0", line.text), line.size)


def _paragraphs(lines: list[_Line], large: float) -> Iterator[_Line]:
    text, last = "", _Line("", 0)
    for line in lines:
        if text and len(text) < _MAX_PARAGRAPH and _wraps(last, line, large):
            text += ("" if _UNSPACED.match(text[-1] + line.text[0]) else " ") + line.text
        else:
            if text:
                yield _Line(text, last.size)
            text = line.text
        last = line
    if text:
        yield _Line(text, last.size)


def _wraps(line: _Line, following: _Line, large: float) -> bool:
    if line.size != following.size or _ITEM.match(following.text):
        return False
    if line.size > large or following.text[0].islower():
        return True
    return len(line.text.encode()) > 45 and not line.text.endswith(_SENTENCE_ENDS)
