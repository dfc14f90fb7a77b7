"""What the results suggest: words to narrow them by, the pages that they link to, and pages that are like them."""

from collections import Counter
from collections.abc import Iterable, Sequence

from engine.query import analysis, filters
from engine.query.dsl import Json, all_of, multi_match, none_of
from engine.query.tree import Term
from engine.search.pages import Pages, addresses
from engine.search.ranking import JUNK
from engine.search.results import VOTERS
from engine.search.snippets import stems
from pipelines import urls

FEW_RESULTS = 15
FIRST_SCREEN = 10
_CROWD = 5
_SAMPLE = 30
_RELATED = 8
_CANDIDATES = 200
_BEST_BETS = 3
_SIMILARITY_WORDS = 40
_TITLE_LENGTH = 200


def crowding(hits: Sequence[Json]) -> Json | None:
    """If near-identical pages crowd the first screen: a filter for all of their kind but the best two."""
    groups: list[tuple[set[str], list[str]]] = []
    for hit in hits[:FIRST_SCREEN]:
        keys = set((hit.get("_source") or hit["fields"]).get("families", ()))
        if group := next((group for group in groups if group[0] & keys), None):
            group[0].update(keys)
            group[1].append(hit["_id"])
        else:
            groups.append((keys, [hit["_id"]]))
    if not (crowds := [group for group in groups if len(group[1]) >= _CROWD]):
        return None
    alike = {"terms": {"families": sorted(key for keys, _ in crowds for key in keys)}}
    return all_of([alike, none_of({"ids": {"values": [page for _, ids in crowds for page in ids[:2]]}})])


def related_aggregation(shared_by: int = 3) -> Json:
    """Weighty words that are far more common among the top results than in the index."""
    telling: Json = {"field": "weighty_words", "size": 4 * _RELATED, "min_doc_count": 2, "execution_hint": "map"}
    # The server looks up each such word in the whole index, and most words that are shared at all are shared by two.
    telling["shard_min_doc_count"] = shared_by
    # The default measure favours oddities that two near copies share.
    telling["mutual_information"] = {"include_negatives": False}
    return {"related": {"sampler": {"shard_size": _SAMPLE}, "aggs": {"words": {"significant_terms": telling}}}}


def related_terms(reply: Json, terms: Iterable[Term], total: int) -> list[str]:
    seen = {stem for term in terms for word in analysis.split(term.text) for stem in stems(word)}
    related = []
    for bucket in reply["related"].get("words", {}).get("buckets", ()):
        own = {stem for word in analysis.split(bucket["key"]) for stem in stems(word)}
        narrows = bucket["doc_count"] < total or total <= 2
        if narrows and not own <= seen and not bucket["key"].isdigit():
            seen |= own
            related.append(bucket["key"])
    return related[:_RELATED]


def similar_to(hit: Json, *, loosely: bool = False) -> Json:
    """Pages that share its weightiest words. Every page has as many, so long pages have no advantage."""
    page = hit["_source"]
    heaviest = page["weighty_words"][: None if loosely else _SIMILARITY_WORDS]
    shared: list[Json] = [
        {"term": {"weighty_words": {"value": word, "boost": 2 - place / max(len(heaviest), _SIMILARITY_WORDS)}}}
        for place, word in enumerate(heaviest)
    ]
    shared.append({"match": {"title.stem": page["title"][:_TITLE_LENGTH]}})
    others = [{"ids": {"values": [hit["_id"]]}}, *JUNK]
    needed = 1 if loosely else 1 + len(heaviest) // 20
    return {"bool": {"should": shared, "minimum_should_match": needed, "must_not": others}}


def best_bets(pages: Pages, hits: Sequence[Json], matching: Json, terms: Iterable[Term]) -> list[Json]:
    """Pages about the query that several top results link to, and few other pages do."""
    voters = [hit | {"_source": hit["voter"]} if "voter" in hit else hit for hit in hits[:VOTERS]]
    sources = [hit["_source"] for hit in pages.read(voters, ["links"])]
    votes = Counter(link for page in sources for link in set(page.get("links", ())) - {page["url"]})
    candidates = {link: count for link, count in votes.most_common(_CANDIDATES) if count > 1}
    if not candidates:
        return []
    inbound = {"filters": {"filters": [{"term": {"links": link}} for link in candidates]}}
    buckets = pages.search({"size": 0, "aggs": {"inbound": inbound}})["aggregations"]["inbound"]["buckets"]
    merit = {
        urls.identity(link): count * count / max(bucket["doc_count"], count)
        for (link, count), bucket in zip(candidates.items(), buckets, strict=True)
    }
    leaders = sorted(merit, key=merit.__getitem__, reverse=True)[: 5 * _BEST_BETS]
    text = " ".join(term.text for term in terms if not term.alternative)
    options = {"analyzer": analysis.WITHOUT_STOP_WORDS, "operator": "and"}
    is_about = multi_match("best_fields", text, ["name_words", "anchors.stem"], **options)
    unfit = none_of(*JUNK, {"terms": {"kind": ["list", "article"]}})
    query = {"bool": {"filter": [filters.at_address(leaders), unfit, matching, *[is_about] * bool(text)]}}
    found = pages.search_unread({"query": query, "size": len(leaders)})["hits"]["hits"]
    for hit in found:
        hit["_score"] = max(merit.get(url, 0) for url in addresses(hit))
    return sorted(found, key=lambda hit: (-hit["_score"], addresses(hit)))[:_BEST_BETS]
