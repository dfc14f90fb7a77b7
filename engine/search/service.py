"""The search service. A plain search is one request to the cluster, and each extra is paid for only when asked for."""

import logging
import random
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from engine.config import Config
from engine.index.cluster import Cluster
from engine.index.documents import RECORD_FIELDS, from_source
from engine.index.quoting import Quoting
from engine.query import filters
from engine.query.compiler import Compiler, loosened
from engine.query.dsl import Json, clause_count, none_of
from engine.query.fields import STEMMED_LANGUAGES
from engine.query.parser import parse
from engine.query.proximity import positional_prefixes
from engine.query.tree import Filter, Group, Not, Note, QueryError, Required, Term, is_plain, wanted_terms
from engine.search import associations, budget, facets, meaning, ranking, suggestions
from engine.search.messages import TOP_SCORE, CachedCopy, NotFoundError, Result, Results, SearchRequest
from engine.search.operator_files import OperatorFiles
from engine.search.pages import Pages, bytes_to_read
from engine.search.plan import QueryPlan, TooManyPartsError, mustache, plain_words_query, plan
from engine.search.results import VOTERS, explain, source_fields, to_results
from engine.search.snippets import Marker
from engine.semantic.vector_cache import VectorCache

_PARTIAL = Note("No page has all of these words. These are the best partial matches.")
_TOO_MANY_WORDS = Note("There are too many words to require them all. These are the best matches.")
_BY_MEANING = Note("No page matches by its words. These are close in meaning.")
_CLAUSE_COST = 8000
_MARKING_COST = 20  # For each byte of a cached copy.
_NEWEST_FIRST = [{"date": {"order": "desc", "unmapped_type": "date"}}, "_score"]


class _Search(NamedTuple):
    request: SearchRequest
    tree: Group  # With synonyms.
    conditions: list[Json]  # Its filters and exclusions, which bind pins and best bets too.
    pinned: list[Json]
    plan: QueryPlan


class _Found(NamedTuple):
    results: Results
    has_words: bool  # Whether any page was found other than by meaning alone.


class SearchService:
    """Safe to share between threads. Pages fetched with a login are hidden from every method unless `show_private`."""

    def __init__(
        self,
        cluster: Cluster,
        config: Config,
        *,
        show_private: bool = False,
        vector_cache: VectorCache | None = None,
        files: OperatorFiles | None = None,
    ) -> None:
        say = logging.getLogger(__name__).warning
        self.pages = Pages(cluster, show_private, config.elasticsearch_timeout)
        self._vector_cache = vector_cache or VectorCache(cluster, config, say)
        self._match_case = config.pardosa_match_case
        files = files or OperatorFiles(config, say)
        self._synonyms, self._pins = files.synonyms, files.pins

    def search(self, request: SearchRequest) -> Results:
        typed, notes = parse(request.query)
        languages = self.pages.languages()
        try:
            found, has_words = self._run(request, typed)
        except TooManyPartsError:
            if request.match == "any" or not (looser := _for_partial_matches(typed)):
                raise
            request, typed, notes = replace(request, match="any"), looser, (*notes, _TOO_MANY_WORDS)
            found, has_words = self._run(request, typed)
            found = replace(found, partial=True)
        if not has_words and languages != self.pages.languages(fresh=True):
            found, has_words = self._run(request, typed)
        if not has_words:
            if request.match == "all" and (looser := _for_partial_matches(typed)):
                found, has_words = self._run(replace(request, match="any"), looser)
            if found.total:
                found = replace(found, partial=True, notes=(_PARTIAL if has_words else _BY_MEANING, *found.notes))
            better = suggestions.did_you_mean(self.pages, request.query, wanted_terms(typed))
            found = replace(found, did_you_mean=better)
        return replace(found, notes=(*notes, *found.notes))

    def request_body(self, request: SearchRequest) -> Json:
        """What `search` sends first, for curl or Kibana."""
        return self.pages.visible(self._body(self._prepare(request, parse(request.query).tree, with_pins=False)))

    def search_template(self) -> str:
        """Mustache source that ranks the plain words in `q` as `search` does. It also takes `n` and `from`."""
        query = plain_words_query("{{q}}", sorted(STEMMED_LANGUAGES))
        return mustache(self.pages.visible({"query": query, "_source": source_fields(snippets=False)}))

    def complete(self, text: str, n: int = 8) -> list[str]:
        return suggestions.complete(self.pages, text, SearchRequest(text, n).n)

    def similar(self, url: str, n: int = 10) -> Results:
        page, n = self.pages.read_one(self.pages.one(url), ["title", "weighty_words"]), SearchRequest("", n).n
        if (reader := self._vector_cache.reader()) and (similarity := reader.to_page(page["_id"])):
            others = none_of({"ids": {"values": [page["_id"]]}})
            near = meaning.neighbours(self.pages, similarity, [others], max(n, meaning.NEIGHBOURS))
            if hits := meaning.fetch(self.pages, dict(islice(near.items(), n)), source_fields(snippets=True)):
                return Results(len(near), self._shown(hits, Marker(())))
        found = self._hits(associations.similar_to(page), n)
        # On a small site, a page's weightiest words are just those that no other page has.
        if found["total"]["value"] < n:
            found = self._hits(associations.similar_to(page, loosely=True), n)
        return self._listed(found)

    def random_pages(self, n: int = 10) -> Results:
        shuffle = {"random_score": {"seed": random.getrandbits(31), "field": "_seq_no"}}
        query = ranking.multiplied({"constant_score": {"filter": none_of(*ranking.JUNK)}}, [shuffle])
        return self._listed(self._hits(query, n))

    def cached_copy(self, url: str, query: str = "") -> CachedCopy:
        hit = self.pages.one(url)
        budget.charge(bytes_to_read(hit) * _MARKING_COST)
        source = self.pages.read_one(hit, RECORD_FIELDS)["_source"]
        quoting = Quoting(source)
        if not quoting.may_copy:
            raise NotFoundError(f"{url} asks that no copy of it be shown")
        try:
            terms = list(wanted_terms(self._synonyms.current().expand(parse(query).tree)))
        except QueryError:
            terms = []
        record = from_source(source | {name: quoting.field(name) for name in source} | {"unquotable": ()})
        return CachedCopy(record, Marker(terms).all_marks(record.body, record.language))

    def _hits(self, query: Json, n: int) -> Json:
        hits: Json = self.pages.search({"query": query, "size": SearchRequest("", n).n, "_source": True})["hits"]
        return hits

    def _listed(self, hits: Json) -> Results:
        return Results(hits["total"]["value"], self._shown(hits["hits"], Marker(())))

    def _shown(self, hits: list[Json], marker: Marker) -> list[Result]:
        return list(to_results(self.pages, hits, hits[0]["_score"], marker).values()) if hits else []

    def _prepare(self, request: SearchRequest, typed: Group, *, with_pins: bool = True) -> _Search:
        tree = self._synonyms.current().expand(typed)
        assert isinstance(tree, Group)
        compiler = Compiler(
            self.pages.languages(),
            match_any=request.match == "any",
            match_case=self._match_case if request.match_case is None else request.match_case,
            vocabulary=self.pages.vocabulary(positional_prefixes(tree), request.linked),
            analyse=self.pages.analyse,
        )
        planned = plan(tree, compiler)
        budget.charge(clause_count(planned.query) * _CLAUSE_COST)
        conditions = [planned.compiler.compile(part) for part in tree.children if not any(wanted_terms(part))]
        wants_pins = with_pins and request.sort == "relevance" and request.linked != "only"
        pinned = self._pinned(self._pins.current().urls_for(typed), conditions) if wants_pins else []
        return _Search(request, tree, conditions, pinned, planned)

    def _pinned(self, urls: list[str], conditions: list[Json]) -> list[Json]:
        if not urls:
            return []
        queries = [{"bool": {"filter": [filters.at_address(filters.spellings(url)), *conditions]}} for url in urls]
        replies = self.pages.search_each([{"query": query, "size": 1, "_source": True} for query in queries])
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
            "size": max(size, VOTERS) if voting else size,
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
        shown = self._results(search, hits, reply["hits"]["max_score"] or 0, marker)
        bets = (
            associations.best_bets(self.pages, hits, search.conditions)
            if request.best_bets and request.page == 1
            else []
        )
        results = Results(
            total,
            shown,
            notes=search.plan.notes,
            related=self._related(search, reply["aggregations"], terms, total) if request.related else [],
            best_bets=self._shown(bets, marker),
            facets=facets.read(reply["aggregations"]) if request.facets else {},
        )
        return _Found(results, bool(search.pinned) or (total > 0 and not by_meaning_alone))

    def _related(self, search: _Search, counted: Json, terms: list[Term], total: int) -> list[str]:
        if 1 < total <= associations.FEW_RESULTS:
            body = {"size": 0, "query": search.plan.query, "aggs": associations.related_aggregation(shared_by=2)}
            counted = self.pages.search(body, search.request.linked)["aggregations"]
        return associations.related_terms(counted, terms, total)

    def _ask(self, search: _Search, typed: Group) -> meaning.Blend:
        body, linked, compiler = self._body(search), search.request.linked, search.plan.compiler
        if search.request.snippets:
            body["_source"] = True  # Which the server sends faster than it can pick fields out of it.
        question = meaning.question(typed, match_case=compiler.match_case) if linked != "only" else None
        if question and (reader := self._vector_cache.reader()) and (similarity := reader.to_text(question.text)):
            conditions = [compiler.compile(self._synonyms.current().expand(part)) for part in question.exact]
            sense = meaning.Sense(similarity, conditions, compiler.match_any and " " in question.text)
            return meaning.blended(self.pages, body, search.plan.matching, sense, linked)
        return meaning.Blend(self.pages.search(body, linked), by_meaning_alone=False)

    def _results(self, search: _Search, hits: list[Json], best: float, marker: Marker) -> list[Result]:
        request = search.request
        pinned = search.pinned[(request.page - 1) * request.n : request.page * request.n]
        hits = hits[: request.n - len(pinned)]
        hits = [*pinned, *hits]
        results = to_results(
            self.pages, hits, best, marker, request.fields, snippets=request.snippets, linked=request.linked
        )
        if request.explain and (ranked := [place for place in results if place >= len(pinned)]):
            reasons = explain(self.pages, [hits[place] for place in ranked], search.plan, best, request.linked)
            results |= {at: replace(results[at], explanation=why) for at, why in zip(ranked, reasons, strict=True)}
        return [
            replace(result, pinned=True, score=TOP_SCORE) if place < len(pinned) else result
            for place, result in results.items()
        ]


def _for_partial_matches(tree: Group) -> Group | None:
    """The query with only its plain words optional. One with operators means just what it says, so it has none."""
    plain = [piece for part in tree.children if is_plain(part) for piece in loosened(part)]
    if len(plain) < 2 or not all(isinstance(part, Term | Filter | Not | Required) for part in tree.children):
        return None
    return Group(tuple(Required((p,)) if isinstance(p, Term) and not is_plain(p) else p for p in tree.children))
