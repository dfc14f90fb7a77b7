"""Mail and news messages (RFC 5322, 5536, MIME), and the mbox files that hold them (RFC 4155)."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from email import message_from_bytes
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from io import BytesIO
from typing import NamedTuple

from pipelines.extractors import html
from pipelines.extractors.content import MAX_UNPACKED, Content, Source, UnreadableError
from pipelines.extractors.dates import parse_date
from pipelines.extractors.decoding import decode
from pipelines.extractors.lines import as_keywords, label, split_lines, text_cut
from pipelines.model import Directives

MESSAGE = "message/rfc822"
_GZIP = b"\x1f\x8b"
_BOM = b"\xef\xbb\xbf"
# Archives do not all escape a body line that starts with "From ", so a separator needs its time and a header after it.
_SEPARATOR = re.compile(rb"^From [^\r\n]{0,300}\d:\d\d[^\r\n]{0,60}\r?\n(?=[!-9;-~]+:)", re.MULTILINE)
_ESCAPED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)
_NO_ARCHIVE = re.compile(r"x-no-archive:\s*yes", re.IGNORECASE)
_NAMED = re.compile(r'"?([^<]*?)"?\s*<.*>|[^(]*\((.+)\)')
_LONGEST_HEADER = 4000


class Mail(NamedTuple):
    id: str
    identity: str  # Tells it from other messages where the id does not.
    content: Content


def is_mbox(body: bytes) -> bool:
    if body[:1] == b"<":
        return False
    if body.startswith(_GZIP):
        with suppress(zlib.error):
            body = zlib.decompressobj(31).decompress(body[:4096], 1024)
    return bool(_SEPARATOR.match(body[:1024].removeprefix(_BOM).lstrip()))


def split_mbox(body: bytes) -> Iterator[bytes]:
    if body.startswith(_GZIP):
        try:  # Unlike a page, an archive that is cut short must fail, or its later messages would count as deleted.
            body = gzip.GzipFile(fileobj=BytesIO(body)).read(MAX_UNPACKED + 1)
        except (OSError, EOFError, zlib.error):
            raise UnreadableError("damaged gzip file") from None
        if len(body) > MAX_UNPACKED:
            raise UnreadableError(f"unpacks to more than {MAX_UNPACKED // 2**20} MiB")
    for raw in _SEPARATOR.split(body.removeprefix(_BOM))[1:]:
        yield _ESCAPED_FROM.sub(rb"\1", raw.rstrip()) if b">From " in raw else raw.rstrip()


def read_message(url: str, raw: bytes) -> Mail:
    try:
        message = message_from_bytes(raw)
        text = "\n".join(_texts(url, message))
    except (RecursionError, UnreadableError, ValueError):  # One bad message costs only its own text.
        message, text = message_from_bytes(re.sub(rb"(?im)^content-", b"x-", raw)), ""
    fields = {name.lower(): value for name, value in reversed(list(message.raw_items()))}
    subject, sender, date, keywords, name = (
        _header(url, fields.get(each, "")) for each in ("subject", "from", "date", "keywords", "message-id")
    )
    lines = split_lines(text)
    identity = "\n".join((name, sender, date, subject))
    asked = (f"x-no-archive: {fields.get('x-no-archive')}", *lines[:1])
    if any(map(_NO_ARCHIVE.match, asked)) or fields.get("archive", "").strip().lower().startswith("no"):
        refusal = Content(content_type=MESSAGE, directives=Directives(noindex=True), cut="X-No-Archive")
        return Mail(name.strip("<>"), identity, refusal)
    content = Content(
        content_type=MESSAGE,
        title=label(subject) or "(no subject)",
        author=_author(sender),
        keywords=as_keywords(keywords.split(",")),
        published_at=parse_date(date),
        modified_at=parse_date(date),
        kind="article",
        cut=text_cut(text),
    )
    return Mail(name.strip("<>"), identity, _with_text(content, lines))


def _with_text(content: Content, lines: list[str]) -> Content:
    """Quotations and the signature count as little as a menu, so that the message that first said a thing leads."""
    end = next((at for at in range(len(lines) - 1, max(len(lines) - 12, 0), -1) if lines[at] == "--"), len(lines))
    own = tuple(line for line in lines[:end] if line[0] != ">")
    if not own:
        return replace(content, lines=tuple(lines))
    quoted = filter(None, (line.lstrip("> ") for line in lines[:end] if line[0] == ">"))
    return replace(content, lines=own, furniture=(*quoted, *lines[end + 1 :]))


def _texts(url: str, part: Message) -> Iterator[str]:
    kind = part.get_content_type()
    if part.is_multipart():
        inner = [each for each in part.get_payload() if isinstance(each, Message)]
        if kind == "multipart/alternative":
            inner.sort(key=lambda each: each.get_content_type() != "text/plain")
            yield next((text for each in inner if (text := "\n".join(_texts(url, each))).strip()), "")
        else:
            yield from (text for each in inner for text in _texts(url, each))
    elif kind in ("text/plain", "text/html") or kind.startswith("multipart/"):
        body = part.get_payload(decode=True)
        body, declared = body if isinstance(body, bytes) else b"", f"{kind}; charset={part.get_content_charset('')}"
        if kind == "text/html":
            page = html.read(Source(url, body, declared, kind))
            yield from (*page.lines, *page.furniture)
        else:
            yield _decoded(url, body, declared)
    elif name := part.get_filename():
        yield _header(url, name)


def _header(url: str, value: str) -> str:
    value = " ".join(value[:_LONGEST_HEADER].split())
    if not value.isascii():  # Old programs send raw bytes.
        with suppress(UnicodeEncodeError):
            value = _decoded(url, value.encode("ascii", "surrogateescape"), "")
    with suppress(HeaderParseError):
        return "".join(_word(url, *each) for each in decode_header(value)) if "=?" in value else value
    return value


def _word(url: str, word: str | bytes, charset: str | None) -> str:
    if isinstance(word, str):
        return word
    if charset is None:  # That is how `decode_header` hands back the text between encoded words.
        return word.decode("raw-unicode-escape", "replace").encode(errors="replace").decode()
    return _decoded(url, word, f"text/plain; charset={charset.partition('*')[0]}")


def _decoded(url: str, body: bytes, content_type: str) -> str:
    return decode(url, body, content_type, markup=False)[0]


def _author(sender: str) -> str:
    """The name where there is one, so that search does not hand out addresses."""
    named = _NAMED.fullmatch(sender[:500])
    return label(named and (named[1] or named[2])) or label(sender.strip("<>"))
