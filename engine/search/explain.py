"""The named parts of scores. Each is measured on the server with the very clauses that ranked the pages."""

from collections.abc import Sequence
from math import prod

from engine.query.dsl import Json
from engine.search import budget, ranking
from engine.search.model import TOP_SCORE, Explanation
from engine.search.pages import Pages, doc_values
from engine.search.plan import Plan

_BATCH = 250
_COST = 20_000  # Of one explanation.


def explain(pages: Pages, hits: Sequence[Json], plan: Plan, best: float, linked: str) -> list[Explanation]:
    budget.charge(len(hits) * _COST)
    batches = (hits[start : start + _BATCH] for start in range(0, len(hits), _BATCH))
    return [explanation for batch in batches for explanation in _explained(pages, batch, plan, best, linked)]


def _explained(pages: Pages, hits: Sequence[Json], plan: Plan, best: float, linked: str) -> list[Explanation]:
    budget.give_way()
    these = [{"ids": {"values": [hit["_id"] for hit in hits]}}]
    parts, factors = plan.parts, ranking.factors()
    # A page that was found by meaning alone has no points for the words that it does have.
    queries = [{"bool": {"filter": [*these, plan.matching], "should": clauses}} for clauses in parts.values()]
    queries += [
        ranking.multiplied({"constant_score": {"filter": these[0]}}, functions) for functions in factors.values()
    ]
    replies = pages.search_each([{"query": query, "size": len(hits), **doc_values()} for query in queries], linked)
    scores = [{hit["_id"]: hit["_score"] for hit in reply["hits"]["hits"]} for reply in replies]
    explanations = []
    for hit in hits:
        values = [score.get(hit["_id"], 0) for score in scores]
        points = {name: value for name, value in zip(parts, values, strict=False) if value}
        scale = prod(values[len(parts) :]) or 1  # The points for meaning were added after the factors.
        points |= {name: value / scale for name, value in hit.get("points", {}).items()}
        points = points or {"match": ranking.BASE}
        explanations.append(
            Explanation(
                {name: round(TOP_SCORE * value / best, 1) for name, value in points.items()},
                {
                    name: round(value, 4)
                    for name, value in zip(factors, values[len(parts) :], strict=True)
                    if value != 1
                },
            )
        )
    return explanations
