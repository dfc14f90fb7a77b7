"""Word 6 and Word 95, which anydoc does not read. Their text is one run of bytes whose place the header gives."""

import re
import struct
from io import BytesIO

from olefile import OleFileIO

from engine.errors import UnreadableError
from pipelines.extractors.documents.draft import ENCRYPTED
from pipelines.extractors.documents.properties import code_page

_HEADER = struct.Struct("<2xH6xH12xII")  # The version, the flags, and where the text starts and ends.
_VERSIONS = range(101, 106)
_FAST_SAVED, _HAS_PASSWORD = 0x0004, 0x0100
_MARKS = str.maketrans({"\x07": "\t", "\x1e": "-", "\x1f": None})


def text_of(body: bytes) -> str | None:
    """None for a file of a later version."""
    with OleFileIO(BytesIO(body)) as container:
        stream = container.openstream("WordDocument").read()
        encoding = code_page(container.get_metadata().codepage)
    version, flags, start, end = _HEADER.unpack_from(stream)
    if version not in _VERSIONS:
        return None
    if flags & _HAS_PASSWORD:
        raise UnreadableError(ENCRYPTED)
    if flags & _FAST_SAVED:  # The run would be out of order, and hold text that its author has deleted.
        raise UnreadableError("a fast-saved Word 6 or Word 95 file")
    text: str = stream[start:end].decode(encoding, "replace")
    # A field is its instruction, between 0x13 and 0x14, and then the text that it shows.
    return re.sub("\x13[^\x13-\x15]*", "", text).translate(_MARKS)
