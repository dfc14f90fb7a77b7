"""What one page may cost. docs/record.md says what happens past each limit."""

MAX_LINKS = 50_000  # A large manual's one-page index has about 15,000.
MAX_TEXT = 10_000_000  # Characters.
MAX_TAGS = 1_000_000
MAX_NESTING = 500  # Browsers, and our parser, flatten what lies deeper than 512.
MAX_PARSING = 1  # Seconds of CPU. A real page of 10 MB takes a tenth of that or less.
MAX_LISTED = 100_000  # The sitemap protocol allows 50,000.
MAX_UNPACKED = 64 * 2**20  # Bytes. The sitemap protocol allows 50 MiB.
MAX_DOCUMENT_SECONDS = 30  # Of CPU, for a PDF or office file.
MAX_DOCUMENT_MEMORY = 2**30  # Bytes.

MAX_LABEL = 300  # Characters in a title, heading, link text, alt text or first line.
MAX_DESCRIPTION = 500  # Characters.
MAX_LABELS = 5_000  # Headings or alt texts.
MAX_KEYWORDS = 50
