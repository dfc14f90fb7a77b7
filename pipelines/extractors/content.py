"""What every format's reader returns: one document, before anything is known about its site.

Crawl states store it by field name, so a field keeps its name and a new one needs a default.
"""

from dataclasses import dataclass, field
from datetime import datetime

from engine.model import Directives, Link, Listed, PageKind, Section


@dataclass(frozen=True, slots=True, kw_only=True)
class Content:
    content_type: str  # The real media type, after sniffing.
    title: str = ""
    lines: tuple[str, ...] = ()  # All text that is not clearly a menu or footer, one block each.
    article: tuple[str, ...] | None = None  # The lines that are the main content. None means all of them.
    furniture: tuple[str, ...] = ()  # The boilerplate: the rest of the visible text.
    headings: tuple[str, ...] = ()
    alt_text: tuple[str, ...] = ()
    description: str = ""
    keywords: tuple[str, ...] = ()
    author: str = ""
    language: str | None = None  # The declared tag, such as "pt-BR".
    modified_at: datetime | None = None
    links: tuple[Link, ...] = ()
    refresh: str | None = None  # The target of an instant meta refresh.
    canonical: str | None = None
    directives: Directives = field(default_factory=Directives)
    has_password_field: bool = False
    needs_javascript: bool = False
    invisible_text: str = ""  # Styled so that no visitor ever sees it.
    forwards_by_script: bool = False  # A script sends every visitor elsewhere at once.
    selected: bool = False  # The site's own selector chose `lines`, so they teach no template.
    cut: str | None = None  # Which limit truncated the document.
    listed: tuple[Listed, ...] | None = None  # Not None for a sitemap or a feed.
    unquotable: tuple[str, ...] = ()  # Stretches of `lines` that `data-nosnippet` keeps out of snippets.
    menus: tuple[str, ...] = ()  # The lines of the boilerplate whose change is no change of this page.
    published_at: datetime | None = None
    kind: PageKind = "page"
    site_name: str = ""  # As the page declares it.
    sections: tuple[Section, ...] = ()  # Their line numbers count in `lines`.
