"""Hits to results. Only so much text is read for snippets, and only what a page lets be shown is shown."""

from collections.abc import Sequence

import msgspec

from engine.index.quoting import RULES, WHOLE_TEXT, Quoting
from engine.query.dsl import Json
from engine.search import budget
from engine.search.model import TOP_SCORE, Result
from engine.search.pages import Pages, bytes_to_read, has_preview
from engine.search.snippets import Marker, cut

VOTERS = 10  # So many of the first results are always read for their snippets, and vote for best bets.
_MORE_TEXT = 24 * budget.MB  # That is read for the snippets of the rest.
_LARGEST_REPLY = 128 * budget.MB
_ALWAYS = ("url", "title", "size", "date", "content_type", "language", "duplicates", "noarchive", "nosnippet")
_FOR_SNIPPETS = ("body", "summary", "alt_text")


def source_fields(chosen: Sequence[str] = (), *, snippets: bool) -> list[str]:
    """With neither `chosen` nor `snippets`, these hold none of the page's text."""
    text = [*chosen, *(_FOR_SNIPPETS if snippets else ())]
    return list(dict.fromkeys([*_ALWAYS, "max_snippet", *text, *(RULES if text else ())]))


def to_results(
    pages: Pages,
    hits: Sequence[Json],
    best: float,
    marker: Marker,
    chosen: Sequence[str] = (),
    *,
    snippets: bool = True,
    linked: str = "exclude",
) -> dict[int, Result]:
    """By their place among the hits, in order. `best` is the raw score that counts as 1,000."""
    if any(name in WHOLE_TEXT for name in chosen):
        _refuse_past_limit(sum(map(bytes_to_read, hits)))
    with_text, without, room = [], [], _MORE_TEXT
    for place, hit in enumerate(hits):
        size = bytes_to_read(hit) if place >= VOTERS else 0
        if snippets and size <= room:
            room -= size
            with_text.append(hit | {"place": place})
        else:
            without.append(hit | {"place": place})
    fields = source_fields(chosen, snippets=False)
    # A preview has the opening. Where the source is read instead, the summary or the link text serves.
    fallback = ["summary", "anchors", *RULES] if snippets and (chosen or not all(map(has_preview, without))) else []
    results, held = {}, 0
    for group, wanted in ((with_text, source_fields(chosen, snippets=True)), (without, [*fields, *fallback])):
        for hit in pages.read(group, wanted, linked):
            place, source = hit["place"], hit["_source"]
            results[place] = _result(hit, best, marker, chosen, snippets=snippets)
            if chosen:
                _refuse_past_limit(held := held + len(msgspec.json.encode(results[place].fields)))
            if place < VOTERS and "links" in source:  # Best bets then need not read the page again.
                hits[place]["voter"] = {"url": source["url"], "links": source["links"]}
    return dict(sorted(results.items()))


def _refuse_past_limit(size: int) -> None:
    if size > _LARGEST_REPLY:
        raise budget.TooCostlyError(
            f"the fields of these results come to over {_LARGEST_REPLY // budget.MB} MB. Ask for fewer at a time"
        )


def _result(hit: Json, best: float, marker: Marker, chosen: Sequence[str], *, snippets: bool) -> Result:
    source = hit["_source"]
    language, title, quoting = source.get("language"), source.get("title", ""), Quoting(source)
    snippet = _snippet(source, quoting, marker) if snippets and quoting.limit != 0 else ""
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
        cached=quoting.may_copy,
        fields={name: quoting.field(name) for name in chosen},
    )


def _snippet(source: Json, quoting: Quoting, marker: Marker) -> str:
    language = source.get("language")
    if "size" not in source:
        link_text = " · ".join(dict.fromkeys(source.get("anchors", ())))
        return marker.passage(link_text, language) or cut(link_text)
    body = quoting.quotable("body") or source.get("opening", "")
    if found := marker.passage(body, language, quoting.limit):
        return found
    summary = quoting.quotable("summary") or ""
    for text in (summary, "\n".join(quoting.quotable("alt_text") or ())):
        if found := marker.passage(text, language, quoting.limit):
            return found
    return cut(summary or body, limit=quoting.limit)
