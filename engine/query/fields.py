"""The fields that words are searched in, and the layout of the one that holds a page's stems in its own language."""

from es_mappings import definition

MAPPING = definition("web")
STEMMED_LANGUAGES = frozenset(MAPPING["mappings"]["properties"]["stems"]["properties"])

# The name that people type, and the record's field. Each has exact words, and English stems in its `.stem`.
TEXT_FIELDS = {
    "title": "title",
    "heading": "headings",
    "firstheading": "first_heading",
    "summary": "summary",
    "text": "body",
    "keywords": "meta_keywords",
    "author": "author",
    "alt": "alt_text",
    "url": "url_words",
    "anchor": "anchors",
}
# The first heading is one of the headings.
PAGE_FIELDS = (*(name for name in TEXT_FIELDS.values() if name != "first_heading"), "boilerplate")

# `stems.LANGUAGE` holds these in order, each closed by its fence. One field a language keeps queries small, and
# the fences let `title:` find its part. The body is first, so its positions are those of `body`.
STEMMED_SECTIONS = ("body", "title", "first_heading", "headings", "summary", "alt_text", "anchors")


def fence(section: str) -> str:
    return f"0fence{STEMMED_SECTIONS.index(section)}"


def stemmed_as(language: str | None) -> str | None:
    """The key under `stems` for pages in this language."""
    language = "no" if language in ("nb", "nn") else language
    return language if language in STEMMED_LANGUAGES else None
