"""A hit to a result. What a page asked not to be shown is withheld here, and nowhere else."""

from collections.abc import Sequence

from engine.query.dsl import Json
from engine.search.model import TOP_SCORE, Result
from engine.search.snippets import Marker, cut

_ALWAYS = ("url", "title", "size", "date", "content_type", "language", "duplicates", "noarchive", "nosnippet")
_FOR_SNIPPETS = ("body", "summary", "alt_text")
_WHOLE_TEXT = ("body", "boilerplate")
_EXCERPTS = (*_WHOLE_TEXT, "summary", "first_lines", "first_heading", "headings", "alt_text", "weighty_words")


def source_fields(chosen: Sequence[str] = (), *, snippets: bool) -> list[str]:
    return [*_ALWAYS, *chosen, *(_FOR_SNIPPETS if snippets else ())]


def may_cache(source: Json) -> bool:
    return "noarchive" in source and not source["noarchive"] and not source["nosnippet"]


def to_result(hit: Json, best: float, marker: Marker, chosen: Sequence[str] = (), *, snippets: bool = True) -> Result:
    """`best` is the raw score that counts as 1,000."""
    source = hit["_source"]
    language, title = source.get("language"), source.get("title", "")
    withheld = _EXCERPTS if source.get("nosnippet") else _WHOLE_TEXT if source.get("noarchive") else ()
    snippet = _snippet(source, marker) if snippets and not source.get("nosnippet") else ""
    return Result(
        url=source["url"],
        title=title,
        score=min(TOP_SCORE, round(TOP_SCORE * hit["_score"] / best)) if best else TOP_SCORE,
        snippet=snippet,
        highlights=marker.marks(snippet, language),
        title_highlights=marker.marks(title, language),
        size=source.get("size"),
        date=source.get("date"),
        content_type=source.get("content_type"),
        language=language,
        duplicates=source.get("duplicates", []),
        visited="size" in source,
        cached=may_cache(source),
        fields={name: None if name in withheld else source.get(name) for name in chosen},
    )


def _snippet(source: Json, marker: Marker) -> str:
    language = source.get("language")
    if "body" not in source:
        link_text = " · ".join(dict.fromkeys(source.get("anchors", ())))
        return marker.passage(link_text, language) or cut(link_text)
    body, summary = source["body"], source["summary"]
    for text in (body, summary, "\n".join(source["alt_text"])):
        if found := marker.passage(text, language):
            return found
    return cut(summary or body)
