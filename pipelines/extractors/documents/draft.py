"""A document as its reader finds it, and how that becomes `Content`, with a title that a person would give it."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from pathlib import PurePosixPath
from typing import NamedTuple
from unicodedata import normalize
from urllib.parse import unquote

from pipelines import urls
from pipelines.extractors.content import MAX_DESCRIPTION, MAX_LABELS, MAX_LINKS, MAX_TEXT, Content, UnreadableError
from pipelines.extractors.lines import address_in, as_keywords, label, split_lines, text_cut
from pipelines.extractors.words import tokens
from pipelines.model import Link, Section

ENCRYPTED = "encrypted: it needs a password"
_LIGATURES = re.compile("[\ufb00-\ufb06]")
_JUNK_TITLE = re.compile(
    r"""
    microsoft\ (office\ )?(word|powerpoint|excel|visio|publisher)(\ -\ .*)?
    # A file's name or path. "Writing a robots.txt" is neither.
    | .*\.(pdf|doc[xm]?|dotx?|rtf|od[tps]|pp[ts]x?|xls[xm]?|dvi|indd|qx[dp]|cdr|wpd|pmd|tiff?|jpe?g|tmp)
    | \S+\.(txt|tex|e?ps|ai|pub|pages|fm|png|html?) | ([a-z]:\\|\\\\|file:/|/\S+/).*
    # What a program or a template put there.
    | [(\[<]?(un(titled|known|named|specified|benannt)|no\ (title|name)|none|null|anonymous|sans\ (titre|nom)
        |sin\ título|senza\ titolo|без\ названия|無題)([\s_-]*(document|presentation|spreadsheet))?[)\]>]?[\s\d_-]*
    | (new\ |word\ |blank\ |scanned\ )?(title|titel|titre|título|do[ck]ument[oe]?|doc|book|sheet|feuil|tabelle|hoja
        |лист|slide|folie|diapositiv[ae]|pr[eéä]sentation|layout|print|scan|img|image|normal|template)[\s\d_-]*
    | (pr[eé]senta\w+\ (d[eio]\ )?|презентация\ )?powerpoint([\s-]pr[eä]sentation)?
    | (click\ to\ (add|edit)|\[(type|insert|enter))\ [\w ]*title.*
    | \S+\ graphics\ output
    # A code.
    | [\da-f{}-]{20,} | [a-z\d-]*_[a-z\d_-]* | \d{5,} | [\W_]*
    """,
    re.IGNORECASE | re.VERBOSE,
)
_JUNK_AUTHOR = re.compile(
    r"admin(istrat(or|eur))?|(microsoft office |windows |valued \w+ )?(user|customer)|owner|author|unknown|anonymous"
    r"|python-\w+|openpyxl|apache poi|[\W\d_]*",
    re.IGNORECASE,
)
_OUTPUT_WORDS = frozenset({"output", "graphics", "plot", "figure", "chart", "document", "export", "file", "report"})
_OPENING = 8  # Lines. A heading below these names a section, not the document.


class Properties(NamedTuple):
    """What a file says of itself."""

    title: str = ""
    author: str = ""
    description: str = ""
    keywords: str = ""
    language: str = ""
    modified_at: datetime | None = None
    program: str = ""  # What made it.


@dataclass
class Draft:
    url: str
    blocks: list[str] = field(default_factory=list)
    boilerplate: list[str] = field(default_factory=list)
    headings: list[str] = field(default_factory=list)
    alt_text: list[str] = field(default_factory=list)
    links: dict[Link, None] = field(default_factory=dict)
    pages: dict[int, int] = field(default_factory=dict)  # For each page's number, the first block that starts on it.
    shown_title: str = ""  # What the layout presents as the title.
    is_book: bool = False  # Its relative links name its own parts, not files beside it.
    size: int = 0

    @property
    def is_full(self) -> bool:
        return self.size > MAX_TEXT

    def add(self, block: str) -> None:
        self.blocks.append(block)
        self.size += len(block) + 1

    def link(self, reference: str, text: str) -> None:
        url = urls.resolve(self.url, reference)
        if url and url != self.url:
            self.links[Link(url, _label(text))] = None
        elif (address := address_in(reference)) not in text:
            self.alt_text.append(address)

    def finish(self, media_type: str, properties: Properties) -> Content:
        text = _plain("\n".join(self.blocks))
        lines = split_lines(text)
        if not lines:
            raise UnreadableError("it holds no text")
        headings = [heading for heading in map(_label, self.headings[:MAX_LABELS]) if heading]
        author = label(properties.author)
        return Content(
            content_type=media_type,
            title=self._title(properties, headings, lines),
            sections=self._sections(len(lines)),
            lines=tuple(lines),
            furniture=tuple(dict.fromkeys(split_lines(_plain("\n".join(self.boilerplate))))),
            headings=tuple(headings),
            alt_text=tuple(filter(None, dict.fromkeys(map(_label, self.alt_text))))[:MAX_LABELS],
            description=label(properties.description, MAX_DESCRIPTION),
            keywords=as_keywords(re.split("[,;\n]", properties.keywords)),
            author="" if _JUNK_AUTHOR.fullmatch(author) else author,
            language=label(properties.language, 35) or None,
            modified_at=properties.modified_at,
            links=tuple(self.links)[:MAX_LINKS],
            selected=True,  # A document does not share its site's template.
            cut=text_cut(text) or (f"links beyond {MAX_LINKS:,}" if len(self.links) > MAX_LINKS else None),
        )

    def _sections(self, length: int) -> tuple[Section, ...]:
        sections, line, counted = [], 0, 0
        for number, block in islice(self.pages.items(), MAX_LABELS):
            line += len(split_lines("\n".join(self.blocks[counted:block])))
            counted = block
            if line < length:
                sections.append(Section(f"Page {number}", f"page={number}", line))
        return tuple(sections)

    def _title(self, properties: Properties, headings: list[str], lines: list[str]) -> str:
        declared = "" if _names_its_program(properties) else properties.title
        path = PurePosixPath(unquote(urls.path_and_query(self.url).partition("?")[0]))
        opening = [label(line) for line in lines[:_OPENING]]
        # A short line above the first heading is a title that was styled by hand.
        leading = [line for line in opening[:1] if len(line) <= 100 and not line.endswith(".") and _has_words(line)]
        candidates = (
            "" if declared == path.stem and " " not in declared else _label(declared),
            _label(self.shown_title),
            *leading,
            *(heading for heading in headings[:1] if heading in opening),
            *(label(line, 120) for line in opening if _has_words(line)),
        )
        return next((title for title in candidates if not is_placeholder(title)), label(path.name))


def is_placeholder(name: str) -> bool:
    return bool(_JUNK_TITLE.fullmatch(name))


def _names_its_program(properties: Properties) -> bool:
    """Whether the title says only what made the file, as "gnuplot plot" does."""
    title, program = (set(tokens(text[:1000])) for text in (properties.title, properties.program))
    return bool(title & program and title & _OUTPUT_WORDS) and title <= program | _OUTPUT_WORDS


def _has_words(line: str) -> bool:
    return sum(map(str.isalpha, line)) > max(1, len(line) / 3)


def _plain(text: str) -> str:
    return _LIGATURES.sub(lambda ligature: normalize("NFKC", ligature[0]), text)


def _label(text: str) -> str:
    return label(_plain(text))
