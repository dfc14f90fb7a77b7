"""The article: the part of the body that a reader came for."""

from turbohtml import Element


def article_lines(page: Element, lines: list[str]) -> tuple[str, ...] | None:
    """None when the whole body is the article."""
    return None
