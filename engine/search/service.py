"""The search service. A plain search is one request to the cluster, and each extra is paid for only when asked for."""

import logging
import random
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from engine.config import Config
from engine.index.cluster import Cluster
from engine.index.documents import from_source
from engine.meaning.keeper import Keeper
from engine.query import filters
from engine.query.compiler import Compiler, loosened
from engine.query.dsl import Json, none_of
from engine.query.fields import STEMMED_LANGUAGES
from engine.query.parser import parse
from engine.query.proximity import positional_prefixes
from engine.query.tree import Filter, Group, Not, Note, QueryError, Required, Term, is_plain, wanted_terms
from engine.search import associations, facets, meaning, ranking, suggestions
from engine.search.explain import explain
from engine.search.model import TOP_SCORE, CachedCopy, NotFoundError, Result, Results, SearchRequest
from engine.search.operator_files import pins_file, synonyms_file
from engine.search.pages import Pages
from engine.search.plan import Plan, TooManyPartsError, mustache, plain_words_query, plan
from engine.search.results import may_cache, source_fields, to_result
from engine.search.snippets import Marker

_PARTIAL = Note("No page has all of these words. These are the best partial matches.")
_TOO_MANY_WORDS = Note("There are too many words to require them all. These are the best matches.")
_BY_MEANING = Note("No page matches by its words. These are close in meaning.")
# The text is most of a page, and the server sends a stored page faster than it can pick fields out of it.
_SENT_WHOLE = 25
_NEWEST_FIRST = [{"date": {"order": "desc", "unmapped_type": "date"}}, "_score"]


class _Search(NamedTuple):
    request: SearchRequest
    tree: Group  # With synonyms.
    conditions: list[Json]  # Its filters and exclusions, which bind pins and best bets too.
    pinned: list[Json]
    plan: Plan


class _Found(NamedTuple):
    results: Results
    has_words: bool  # Whether any page was found other than by meaning alone.


class SearchService:
    """Safe to share between threads. Pages fetched with a login are hidden from every method unless `show_private`."""

    def __init__(
        self, cluster: Cluster, config: Config, *, show_private: bool = False, keeper: Keeper | None = None
    ) -> None:
        self._keeper = keeper or Keeper(cluster, config, logging.getLogger(__name__).warning)
        self._pages = Pages(cluster, show_private)
        self._match_case = config.pardosa_match_case
        self._synonyms = synonyms_file(config.pardosa_synonyms)
        self._pins = pins_file(config.pardosa_pins)

    def search(self, request: SearchRequest) -> Results:
        typed, notes = parse(request.query)
        languages = self._pages.languages()
        try:
            found, has_words = self._run(request, typed)
        except TooManyPartsError:
            if request.match == "any" or not (looser := _for_partial_matches(typed)):
                raise
            request, typed, notes = replace(request, match="any"), looser, (*notes, _TOO_MANY_WORDS)
            found, has_words = self._run(request, typed)
            found = replace(found, partial=True)
        if not has_words and languages != self._pages.languages(fresh=True):
            found, has_words = self._run(request, typed)
        if not has_words:
            if request.match == "all" and (looser := _for_partial_matches(typed)):
                found, has_words = self._run(replace(request, match="any"), looser)
            if found.total:
                found = replace(found, partial=True, notes=(_PARTIAL if has_words else _BY_MEANING, *found.notes))
            better = suggestions.did_you_mean(self._pages, request.query, wanted_terms(typed))
            found = replace(found, did_you_mean=better)
        return replace(found, notes=(*notes, *found.notes))

    def request_body(self, request: SearchRequest) -> Json:
        """What `search` sends first, for curl or Kibana."""
        return self._pages.visible(self._body(self._prepare(request, parse(request.query).tree, with_pins=False)))

    def search_template(self) -> str:
        """Mustache source that ranks the plain words in `q` as `search` does. It also takes `n` and `from`."""
        query = plain_words_query("{{q}}", sorted(STEMMED_LANGUAGES))
        return mustache(self._pages.visible({"query": query, "_source": source_fields(snippets=False)}))

    def complete(self, text: str, n: int = 8) -> list[str]:
        return suggestions.complete(self._pages, text, SearchRequest(text, n).n)

    def similar(self, url: str, n: int = 10) -> Results:
        page, n = self._pages.one(url, ["title", "weighty_words"]), SearchRequest("", n).n
        if (reader := self._keeper.reader()) and (likeness := reader.to_page(page["_id"])):
            others = none_of({"ids": {"values": [page["_id"]]}})
            near = meaning.neighbours(self._pages, likeness, [others], max(n, meaning.NEIGHBOURS))
            if hits := meaning.fetch(self._pages, dict(islice(near.items(), n)), source_fields(snippets=True)):
                return Results(len(near), [to_result(hit, hits[0]["_score"], Marker(())) for hit in hits])
        found = self._listed(associations.similar_to(page), n)
        # On a small site, a page's weightiest words are just those that no other page has.
        return found if found.total >= n else self._listed(associations.similar_to(page, loosely=True), n)

    def random_pages(self, n: int = 10) -> Results:
        shuffle = {"random_score": {"seed": random.getrandbits(31), "field": "_seq_no"}}
        return self._listed(ranking.multiplied({"constant_score": {"filter": none_of(*ranking.JUNK)}}, [shuffle]), n)

    def cached_copy(self, url: str, query: str = "") -> CachedCopy:
        source = self._pages.one(url)["_source"]
        if not may_cache(source):
            raise NotFoundError(f"{url} asks that no copy of it be shown")
        try:
            terms = list(wanted_terms(self._synonyms.current().expand(parse(query).tree)))
        except QueryError:
            terms = []
        return CachedCopy(from_source(source), Marker(terms).marks(source["body"], source["language"]))

    def _listed(self, query: Json, n: int) -> Results:
        body = {"query": query, "size": SearchRequest("", n).n, "_source": source_fields(snippets=True)}
        hits = self._pages.search(body)["hits"]
        return Results(hits["total"]["value"], [to_result(hit, hits["max_score"], Marker(())) for hit in hits["hits"]])

    def _prepare(self, request: SearchRequest, typed: Group, *, with_pins: bool = True) -> _Search:
        tree = self._synonyms.current().expand(typed)
        assert isinstance(tree, Group)
        compiler = Compiler(
            self._pages.languages(),
            match_any=request.match == "any",
            match_case=self._match_case if request.match_case is None else request.match_case,
            vocabulary=self._pages.vocabulary(positional_prefixes(tree), request.linked),
            analyse=self._pages.analyse,
        )
        planned = plan(tree, compiler)
        conditions = [planned.compiler.compile(part) for part in tree.children if not any(wanted_terms(part))]
        wants_pins = with_pins and request.sort == "relevance" and request.linked != "only"
        pinned = self._pinned(self._pins.current().urls_for(typed), conditions, request) if wants_pins else []
        return _Search(request, tree, conditions, pinned, planned)

    def _pinned(self, urls: list[str], conditions: list[Json], request: SearchRequest) -> list[Json]:
        if not urls:
            return []
        source = source_fields(request.fields, snippets=request.snippets)
        queries = [{"bool": {"filter": [filters.at_address(filters.spellings(url)), *conditions]}} for url in urls]
        replies = self._pages.search_each([{"query": query, "size": 1, "_source": source} for query in queries])
        return list({hit["_id"]: hit for reply in replies for hit in reply["hits"]["hits"]}.values())

    def _body(self, search: _Search) -> Json:
        request = search.request
        first = max(0, (request.page - 1) * request.n - len(search.pinned))
        size = max(0, request.page * request.n - len(search.pinned)) - first
        voting = request.best_bets and request.page == 1
        needed = [*["links"] * voting, *["anchors"] * (request.linked != "exclude")]
        body: Json = {
            "query": search.plan.query,
            "from": first,
            "size": max(size, associations.VOTERS) if voting else size,
            "track_total_hits": True,
            "_source": source_fields((*request.fields, *needed), snippets=request.snippets),
        }
        if search.pinned:
            body["post_filter"] = none_of({"ids": {"values": [hit["_id"] for hit in search.pinned]}})
        if request.sort == "date":
            body |= {"sort": _NEWEST_FIRST, "track_scores": True}
        counts = facets.aggregations() if request.facets else {}
        if aggregations := counts | (associations.related_aggregation() if request.related else {}):
            body["aggs"] = aggregations
        return body

    def _run(self, request: SearchRequest, typed: Group) -> _Found:
        search = self._prepare(request, typed)
        reply, by_meaning_alone = self._ask(search, typed)
        hits, terms = reply["hits"]["hits"], list(wanted_terms(search.tree))
        total, marker = reply["hits"]["total"]["value"] + len(search.pinned), Marker(terms)
        bets = (
            associations.best_bets(self._pages, hits, search.conditions)
            if request.best_bets and request.page == 1
            else []
        )
        results = Results(
            total,
            self._results(search, hits, reply["hits"]["max_score"] or 0, marker),
            notes=search.plan.notes,
            related=self._related(search, reply["aggregations"], terms, total) if request.related else [],
            best_bets=[to_result(hit, bets[0]["_score"], marker) for hit in bets],
            facets=facets.read(reply["aggregations"]) if request.facets else {},
        )
        return _Found(results, bool(search.pinned) or (total > 0 and not by_meaning_alone))

    def _related(self, search: _Search, counted: Json, terms: list[Term], total: int) -> list[str]:
        if 1 < total <= associations.FEW_RESULTS:
            body = {"size": 0, "query": search.plan.query, "aggs": associations.related_aggregation(shared_by=2)}
            counted = self._pages.search(body, search.request.linked)["aggregations"]
        return associations.related_terms(counted, terms, total)

    def _ask(self, search: _Search, typed: Group) -> meaning.Blend:
        body, linked, compiler = self._body(search), search.request.linked, search.plan.compiler
        if search.request.snippets and search.request.n <= _SENT_WHOLE:
            body["_source"] = True
        question = meaning.question(typed, match_case=compiler.match_case) if linked != "only" else None
        if question and (reader := self._keeper.reader()) and (likeness := reader.to_text(question.text)):
            conditions = [compiler.compile(self._synonyms.current().expand(part)) for part in question.exact]
            sense = meaning.Sense(likeness, conditions, compiler.match_any and " " in question.text)
            return meaning.blended(self._pages, body, search.plan.matching, sense, linked)
        return meaning.Blend(self._pages.search(body, linked), by_meaning_alone=False)

    def _results(self, search: _Search, hits: list[Json], best: float, marker: Marker) -> list[Result]:
        request = search.request
        pinned = search.pinned[(request.page - 1) * request.n : request.page * request.n]
        hits = hits[: request.n - len(pinned)]
        results = [to_result(hit, best, marker, request.fields, snippets=request.snippets) for hit in (*pinned, *hits)]
        ranked = results[len(pinned) :]
        if request.explain and hits:
            reasons = explain(self._pages, hits, search.plan, best, request.linked)
            ranked = [replace(result, explanation=reason) for result, reason in zip(ranked, reasons, strict=True)]
        return [replace(result, pinned=True, score=TOP_SCORE) for result in results[: len(pinned)]] + ranked


def _for_partial_matches(tree: Group) -> Group | None:
    """The query with only its plain words optional. One with operators means just what it says, so it has none."""
    plain = [piece for part in tree.children if is_plain(part) for piece in loosened(part)]
    if len(plain) < 2 or not all(isinstance(part, Term | Filter | Not | Required) for part in tree.children):
        return None
    return Group(tuple(Required((p,)) if isinstance(p, Term) and not is_plain(p) else p for p in tree.children))
