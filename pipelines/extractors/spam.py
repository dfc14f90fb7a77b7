"""Signs that a page was written for search engines and not for people."""

from pipelines.extractors.content import Content


def spam_reasons(content: Content) -> tuple[str, ...]:
    return ()
