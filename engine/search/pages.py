"""The index as one audience may see it. Every request for pages goes through here, so none can skip privacy."""

import re
import time
from collections.abc import Sequence
from functools import lru_cache

import msgspec

from engine.index.cluster import Cluster, ClusterError, describe
from engine.index.documents import linked_alias
from engine.query import filters, words
from engine.query.dsl import Json, none_of
from engine.query.fields import PAGE_FIELDS, stemmed_as
from engine.query.proximity import Vocabulary
from engine.query.tree import QueryError, Term
from engine.search.model import NotFoundError, NothingCrawledError

MAX_PREFIX_WORDS = 1000
_LANGUAGES_SECONDS = 5.0
_ANALYSED_TEXTS = 1000


class Pages:
    def __init__(self, cluster: Cluster, show_private: bool) -> None:
        self._cluster = cluster
        self._show_private = show_private
        self._languages: tuple[str, ...] = ()
        self._languages_due = 0.0
        self._analysed = lru_cache(_ANALYSED_TEXTS)(self._ask_for_terms)

    def visible(self, body: Json) -> Json:
        if self._show_private:
            return body
        query = body.get("query", {"match_all": {}})
        return body | {"query": {"bool": {"must": [query], "filter": [none_of({"term": {"private": True}})]}}}

    def search(self, body: Json, linked: str = "exclude") -> Json:
        return self._post(linked, "_search?allow_partial_search_results=false", self.visible(body))

    def search_each(self, bodies: Sequence[Json], linked: str = "exclude") -> list[Json]:
        lines = b"".join(b"{}\n" + msgspec.json.encode(self.visible(body)) + b"\n" for body in bodies)
        replies: list[Json] = self._post(linked, "_msearch", lines)["responses"]
        if failed := next((reply for reply in replies if "error" in reply), None):
            raise ClusterError(f"the search cluster refused a search: {describe(failed['error'])[1]}")
        return replies

    def counts(self, clauses: Sequence[Json]) -> list[int]:
        bodies = [{"size": 0, "track_total_hits": True, "query": clause} for clause in clauses]
        return [reply["hits"]["total"]["value"] for reply in self.search_each(bodies)] if bodies else []

    def one(self, url: str, source: list[str] | bool = True) -> Json:
        """The hit for a URL, or for the page that it was folded into."""
        body = {"size": 1, "query": filters.at_address(filters.spellings(url)), "_source": source}
        hits: list[Json] = self.search(body)["hits"]["hits"]
        if not hits:
            raise NotFoundError(f"{url} is not in the index")
        return hits[0]

    def languages(self, *, fresh: bool = False) -> tuple[str, ...]:
        """The stemmed languages that have pages. A query for all twenty would be slower, and could hold fewer words."""
        if fresh or time.monotonic() > self._languages_due:
            body = {"size": 0, "aggs": {"codes": {"terms": {"field": "language", "size": 500}}}}
            reply = self._post("exclude", "_search", body)
            if not reply["hits"]["total"]["value"]:
                raise NothingCrawledError(self._cluster.index)
            codes = (stemmed_as(bucket["key"]) for bucket in reply["aggregations"]["codes"]["buckets"])
            self._languages = tuple(sorted({code for code in codes if code}))
            self._languages_due = time.monotonic() + _LANGUAGES_SECONDS
        return self._languages

    def vocabulary(self, prefixes: Sequence[Term], linked: str) -> Vocabulary:
        """Both servers list a text field's words in only one place: the rewritten form of a query."""
        found: dict[tuple[str, str], list[str]] = {}
        for term in prefixes:
            prefix = words.exact_split(term.text)[-1]
            for field in [term.field] if term.field else (*PAGE_FIELDS, "first_heading"):
                if (prefix, field) not in found:
                    found[prefix, field] = self._words_starting(prefix, field, linked)
                if len(found[prefix, field]) > MAX_PREFIX_WORDS:
                    problem = f"over {MAX_PREFIX_WORDS:,} words start with {prefix}, too many to place. Add a letter"
                    raise QueryError(problem, term.start)
        return found

    def analyse(self, field: str, text: str) -> Sequence[str]:
        """The index's terms for a text. Every part of a page is analysed as its body is."""
        return self._analysed(field if field.startswith("stems.") else re.sub(r"^\w+", "body", field), text)

    def _ask_for_terms(self, field: str, text: str) -> list[str]:
        return [token["token"] for token in self._post("exclude", "_analyze", {"field": field, "text": text})["tokens"]]

    def _words_starting(self, prefix: str, field: str, linked: str) -> list[str]:
        pattern = prefix.replace("+", r"\+") + "*"
        query = {"query": pattern, "fields": [field], "rewrite": f"top_terms_boost_{MAX_PREFIX_WORDS + 1}"}
        reply = self._post(linked, "_validate/query?rewrite=true&all_shards=true", {"query": {"query_string": query}})
        rewritten = " ".join(shard.get("explanation", "") for shard in reply["explanations"])
        return list(set(re.findall(rf"\b{field}:([^\s()]+)", rewritten)))

    def _post(self, linked: str, action: str, body: Json | bytes) -> Json:
        pages = self._cluster.index
        aliases = {"exclude": pages, "only": linked_alias(pages), "include": f"{pages},{linked_alias(pages)}"}
        try:
            return self._cluster.request("POST", f"/{aliases[linked]}/{action}", body)
        except ClusterError as error:
            if error.kind == "index_not_found_exception":
                raise NothingCrawledError(pages) from None
            raise
