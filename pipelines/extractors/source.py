"""What every format's reader is given."""

from typing import NamedTuple


class Source(NamedTuple):
    url: str
    body: bytes
    content_type: str  # The header as it came, for its charset.
    media_type: str  # What the body really is.
    content: str | None = None  # The site's CSS selector for its content.
    ignore: str | None = None  # The site's CSS selector for what is never indexed.
    links_only: bool = False  # For HTML whose text is known from another address.
