from datetime import UTC, datetime
from math import prod

import pytest

from engine.search.messages import RequestError, SearchRequest
from tests.search.library import SITE, page

FILL = " and some more words to fill the page"
# The first of each pair must win. The loser is indexed first, so a tie would fail.
CONTESTS = {
    "alpha": ({"title": "alpha", "body": "alpha" + FILL}, {"body": "alpha" + FILL}),
    "bravo": ({"body": "bravo" + FILL, "anchors": ("bravo",)}, {"body": "bravo" + FILL}),
    "charlie": ({"body": "charlie" + FILL, "rank": 20.0}, {"body": "charlie" + FILL}),
    "delta echo": ({"body": "delta echo" + FILL * 2}, {"body": f"delta{FILL * 2} echo"}),
    "running": ({"body": "running" + FILL}, {"body": "runs" + FILL}),
    "foxtrot": ({"body": "foxtrot" + FILL * 5}, {"body": FILL, "meta_keywords": ("foxtrot",) * 200}),
    "golf": ({"body": "golf" + FILL * 20}, {"body": FILL, "boilerplate": "golf golf golf"}),
    "hotel": ({"body": "hotel" + FILL}, {"title": "hotel", "body": "hotel " * 30, "spam": ("stuffed",)}),
    "india": ({"body": "india" + FILL}, {"title": "india", "body": "india", "link_farm": True, "rank": 50.0}),
    "juliet^9 OR kilo": ({"body": "juliet" + FILL}, {"body": "kilo kilo"}),
    "lima*": ({"title": "limas", "body": "limas"}, {"body": "limas"}),
    "Haus": ({"title": "Häuser", "body": "Häuser", "language": "de"}, {"body": "Häuser", "language": "de"}),
}


@pytest.fixture(scope="module")
def library(new_library):
    pairs = enumerate(CONTESTS.values())
    pages = [page(f"{name}{n}", **fields) for n, pair in pairs for name, fields in (("b", pair[1]), ("a", pair[0]))]
    dated = [page(f"d{n}", "zulu " * (30 - n), modified_at=datetime(2001 + n, 1, 1, tzinfo=UTC)) for n in range(25)]
    return new_library(*pages, *dated, page("quotes", f"See {SITE}a0 and {SITE}a0", title=f"{SITE}a0"))


@pytest.mark.parametrize(("number", "query"), list(enumerate(CONTESTS)))
def test_the_better_page_wins_and_both_are_found(library, number, query):
    assert library.ranked(query) == [f"a{number}", f"b{number}"]


def test_a_pasted_url_finds_its_page_before_those_that_quote_it(library):
    assert library.ranked(f"{SITE}a0") == ["a0", "quotes"]


@pytest.mark.parametrize("query", [*CONTESTS, "site:example.org"])
def test_the_named_parts_add_up_to_the_score(library, query):
    results = library.search(query, explain=True).results
    assert results[0].score == 1000
    for result in results:
        points, factors = result.explanation.points, result.explanation.factors
        assert sum(points.values()) * prod(factors.values()) == pytest.approx(result.score, abs=3)


def test_demotions_are_named(library):
    assert library.search("hotel", explain=True).results[1].explanation.factors["spam"] < 1
    assert library.search("india", explain=True).results[1].explanation.factors["link farm"] < 1


def test_pages_of_results_join_up_and_keep_their_scores(library):
    whole = library.search("zulu", n=5000).results
    assert len(whole) == 25
    assert [result for number in (1, 2, 3, 4) for result in library.search("zulu", page=number).results] == whole


def test_sorting_by_date_puts_the_newest_first(library):
    found = library.search("zulu", sort="date", n=2).results
    assert [result.date[:4] for result in found] == ["2025", "2024"]
    assert 0 < found[0].score < found[1].score < 1000


@pytest.mark.parametrize("options", [{"n": 0}, {"n": 5001}, {"page": 0}, {"page": 1001}, {"fields": ("colour",)}])
def test_options_out_of_range_are_refused(options):
    with pytest.raises(RequestError):
        SearchRequest("a", **options)


@pytest.mark.parametrize("query", ["zulu", "delta echo", "running", "Haus", "hotel", 'golf \\ "'])
def test_the_stored_template_and_the_printed_body_rank_as_the_service_does(library, query):
    cluster, expected = library.cluster, library.search(query).results
    template = {"source": library.service.search_template(), "params": {"q": query}}
    for action, body in {"/template": template, "": library.service.request_body(SearchRequest(query))}.items():
        hits = cluster.request("POST", f"/{cluster.index}/_search{action}", body)["hits"]
        ranked = [(hit["_source"]["url"], round(1000 * hit["_score"] / hits["max_score"])) for hit in hits["hits"]]
        assert ranked == [(result.url, result.score) for result in expected]
