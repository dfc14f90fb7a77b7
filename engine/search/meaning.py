"""Search by meaning. Vectors only propose and weigh pages: the server decides which of them a search may have."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from engine.query.dsl import Json, any_of, none_of
from engine.query.tree import Group, Node, Term, is_plain, walk, wanted_terms
from engine.search import ranking
from engine.search.messages import MAX_REACH
from engine.search.pages import Pages, doc_values

if TYPE_CHECKING:
    from engine.search.blending import Ranked
    from engine.semantic.similarity import Similarity

WINDOW = 100  # So many of the best pages by words are ranked again.
NEIGHBOURS = 20  # At most so many pages join them by meaning alone.
_PASSAGES = 128
_PASSAGES_UNDER_CONDITIONS = 4000  # Most of the nearest may be on another site, or private.
_BRIEFLY = doc_values("spam", "link_farm")


class Question(NamedTuple):
    text: str
    exact: tuple[Node, ...]  # What every page that is found by meaning must still satisfy.


class Sense(NamedTuple):
    similarity: "Similarity"
    conditions: list[Json]  # The question's exact parts, compiled.
    any_word: bool
    is_long: bool


def question(tree: Group, *, match_case: bool) -> Question | None:
    """A query has a meaning if it has plain words, and does not say by weights of its own how to rank."""

    def is_loose(part: Node) -> bool:
        return all(
            isinstance(node, Group)
            or (isinstance(node, Term) and is_plain(node) and not (match_case and node.text != node.text.lower()))
            for node in walk(part)
        )

    terms = list(wanted_terms(tree))
    exact = tuple(part for part in tree.children if not is_loose(part))
    if len(exact) == len(tree.children) or any(term.weight != 1 for term in terms):
        return None
    return Question(" ".join(term.text for term in terms if term.kind != "address"), exact)


def neighbours(pages: Pages, similarity: "Similarity", conditions: Sequence[Json], most: int) -> dict[str, float]:
    """The similarity of the nearest pages that may be shown, nearest first."""
    for passages in (_PASSAGES, _PASSAGES_UNDER_CONDITIONS):
        nearest = similarity.nearest(min(max(passages, 5 * most), MAX_REACH))
        query = {"bool": {"filter": [_among(nearest), *conditions, none_of(*ranking.JUNK)]}}
        hits = pages.search({"query": query, "size": len(nearest), **_BRIEFLY})["hits"]["hits"] if nearest else []
        allowed = {hit["_id"] for hit in hits}
        if len(allowed) >= min(most, len(nearest)):
            break
    found = similarity.of([page for page in nearest if page in allowed][:most])
    return dict(sorted(zip(found.pages, found.similarity.tolist(), strict=True), key=lambda item: -item[1]))


def blended(pages: Pages, body: Json, sense: Sense, linked: str) -> Json:
    """Answers the request in `body` as the server would, but with the pages that only meaning finds.

    A hit's `points` are the parts of its score that are not for words.
    """
    near = list(neighbours(pages, sense.similarity, sense.conditions, NEIGHBOURS))
    body = body | {
        "query": any_of([body["query"], {"constant_score": {"filter": _among(near), "boost": ranking.BASE}}])
    }
    if "sort" in body:
        reply = pages.search(body, linked)
    else:
        head = {name: value for name, value in body.items() if name != "_source"} | _BRIEFLY | {"from": 0}
        reply = pages.search(head | {"size": WINDOW}, linked)
        if best := {hit["_id"]: hit for hit in reply["hits"]["hits"]}:
            joining = []
            if (
                (sense.any_word or sense.is_long)
                and len(best) == WINDOW
                and (behind := [page for page in near if page not in best])
            ):
                these = {"bool": {"must": [body["query"]], "filter": [_among(behind)]}}
                joining = pages.search(head | {"query": these, "size": len(behind), "aggs": {}}, linked)["hits"]["hits"]
            ranked = _ranked(best, joining, sense)
            reply["hits"] |= {"max_score": ranked[0].score, "hits": _asked_for(pages, body, ranked, linked)}
    return reply


def fetch(pages: Pages, scores: dict[str, float], source: Sequence[str], linked: str = "exclude") -> list[Json]:
    """Hits for these ids, in their order and with their scores. See `Pages.search` for their source."""
    body = {"query": _among(list(scores)), "size": len(scores), "_source": source}
    hits = {hit["_id"]: hit for hit in pages.search(body, linked)["hits"]["hits"]} if scores else {}
    return [hits[page] | {"_score": score} for page, score in scores.items() if page in hits]


def _asked_for(pages: Pages, body: Json, ranked: Sequence["Ranked"], linked: str) -> list[Json]:
    """The stretch of results that `body` names. After the ranked pages, the rest follow in their order by words."""
    first, size = body["from"], body["size"]
    shown = {page.id: page for page in ranked[first : first + size]}
    found = fetch(pages, {page.id: page.score for page in shown.values()}, body["_source"], linked)
    hits = [hit | {"points": shown[hit["_id"]].points} for hit in found]
    if len(shown) < size and len(ranked) >= WINDOW:
        others = [none_of(_among([page.id for page in ranked])), body.get("post_filter", {"match_all": {}})]
        rest = {"from": max(0, first - len(ranked)), "size": size - len(shown), "aggs": {}}
        hits += pages.search(body | rest | {"post_filter": {"bool": {"filter": others}}}, linked)["hits"]["hits"]
    return hits


def _ranked(best: dict[str, Json], joining: Sequence[Json], sense: Sense) -> list["Ranked"]:
    """A joining page that falls behind the whole window is left to find its place among the pages after it."""
    from engine.search import blending  # A search by words does not pay for NumPy.

    hits = best | {hit["_id"]: hit for hit in joining}
    scores = {page: hit["_score"] for page, hit in hits.items()}
    junk = {page for page, hit in hits.items() if "spam" in hit["fields"] or any(hit["fields"].get("link_farm", ()))}
    lowest = min(scores[page] for page in best) if len(best) == WINDOW else 0
    weights = (
        blending.FOR_ANY_WORD
        if sense.any_word
        else blending.FOR_A_QUESTION
        if sense.is_long
        else blending.FOR_ALL_WORDS
    )
    ranked = blending.ranked(scores, junk, sense.similarity, weights)
    return [page for page in ranked if page.score >= lowest]


def _among(ids: Sequence[str]) -> Json:
    return {"ids": {"values": ids}}
