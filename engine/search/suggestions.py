"""Did you mean, and completion. A word is offered only if a page that this audience may see has it."""

import re
from collections.abc import Iterable

from engine.query import analysis
from engine.query.compiler import Compiler
from engine.query.dsl import multi_match
from engine.query.tree import Term
from engine.search.pages import Pages

_MOST_WORDS = 12
_LONGEST_WORD = 60
_SPELLING_FIELDS = ("body", "title")
_SAMPLE = 200


def did_you_mean(pages: Pages, query: str, terms: Iterable[Term]) -> str | None:
    """The query with each word that no page has replaced by the nearest one that most pages have."""
    spans = sorted({(term.start, term.end) for term in terms if term.kind in ("word", "phrase")})
    typed = [word for span in spans for word in analysis.pattern().finditer(query, *span)]
    typed = [word for word in typed if 3 <= len(word[0]) <= _LONGEST_WORD and not word[0].isdigit()][:_MOST_WORDS]
    compiler = Compiler(pages.languages())
    counts = pages.counts([compiler.compile(Term(word[0])) for word in typed])
    corrected = query
    for word, count in reversed(list(zip(typed, counts, strict=True))):
        if not count and (better := _nearest(pages, word[0])):
            corrected = corrected[: word.start()] + better + corrected[word.end() :]
    return corrected if corrected != query else None


def _nearest(pages: Pages, word: str) -> str | None:
    options = {"suggest_mode": "always", "min_word_length": 3, "prefix_length": 0, "max_edits": 1 + (len(word) > 4)}
    suggest = {field: {"text": word, "term": {"field": field, **options}} for field in _SPELLING_FIELDS}
    reply = pages.search({"size": 0, "suggest": suggest})["suggest"]
    found = [option for entries in reply.values() for entry in entries for option in entry["options"]]
    similarity = {option["text"].strip("_"): option["score"] for option in found}
    counts = pages.counts([multi_match("phrase", text, [f"{f}.stem" for f in _SPELLING_FIELDS]) for text in similarity])
    # Similarity is 1 less the edits for each letter of the shorter word, so this gives the edits back.
    ranked = [
        (round((1 - score) * min(len(text), len(word))), -count, -score, text)
        for (text, score), count in zip(similarity.items(), counts, strict=True)
        if count
    ]
    return min(ranked)[-1] if ranked else None


def complete(pages: Pages, text: str, n: int) -> list[str]:
    """The text with its last word finished from the pages' weighty words, and then titles that go on from it."""
    text = analysis.composed(text.encode(errors="replace").decode()).lstrip()
    typed = analysis.split(text)
    if not typed or len(typed) > _MOST_WORDS or max(map(len, typed)) > _LONGEST_WORD:
        return []
    last = re.search(r"\w*\Z", text[-_LONGEST_WORD:])
    start = last[0].lower() if last else ""
    head = text[: len(text) - len(last[0] if last else "")]
    earlier = [multi_match("best_fields", head, ["body.stem", "title.stem"], operator="and", zero_terms_query="all")]
    endings = {"field": "weighty_words", "include": f'"{start}".*', "size": n + _MOST_WORDS, "execution_hint": "map"}
    by_word, by_title = pages.search_each(
        [
            {
                "size": 0,
                "query": {"bool": {"must": earlier, "filter": [{"prefix": {"weighty_words": start}}] * bool(start)}},
                "aggs": {"top": {"sampler": {"shard_size": _SAMPLE}, "aggs": {"words": {"terms": endings}}}},
            },
            {"size": n, "_source": ["title"], "query": {"match_phrase_prefix": {"title": text}}},
        ]
    )
    said = set(analysis.split(head.lower()))
    buckets = by_word["aggregations"]["top"]["words"]["buckets"]
    finished = [head + bucket["key"] for bucket in buckets if bucket["key"] not in said]
    titled = sorted(pages.read(by_title["hits"]["hits"], ["title"]), key=lambda hit: -hit["_score"])
    titles = list(dict.fromkeys(hit["_source"]["title"] for hit in titled))
    room = n - min(len(titles), n // 3)
    return list(dict.fromkeys([*finished[:room], *titles]))[:n]
