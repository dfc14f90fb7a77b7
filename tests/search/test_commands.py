import json
import subprocess
import sys

import pytest

from tests.search.library import SITE, Library, page
from tests.support.commands import pardosa

RED = "\x1b[31m"


@pytest.fixture
def library(config, server_url):
    return Library(server_url, config.elasticsearch_index).add(
        page(
            "wolf",
            f"Wolf spiders {RED}hunt",
            title=f"Wolves{RED}",
            headings=("Diet",),
            private=True,
            weighty_words=("spiders",),
        ),
        page("orb", "Orb spiders wait", author=RED, weighty_words=("spiders",)),
    )


def test_searching_before_any_crawl_says_what_to_do(config, server_url):
    assert "pardosa crawl" in pardosa("search", "spider", status=1).stderr
    Library(server_url, config.elasticsearch_index)
    assert "pardosa crawl" in pardosa("search", "spider", status=1).stderr


def test_json_has_the_documented_shape(library):
    reply = json.loads(pardosa("search", "wolf", "spider", "--json", "--fields", "host").stdout)
    assert reply["total"] == 1
    expected = {"url": SITE + "wolf", "score": 1000, "highlights": [[0, 4], [5, 12]], "host": "example.org"}
    assert reply["results"][0].items() >= expected.items()


def test_text_output_explains_and_lets_no_escape_code_through(library):
    shown = pardosa("search", "spider", "--verbose", "--explain", "--facets", "--fields", "author").stdout
    assert all(text in shown for text in ("2 results", "headings: Diet", "x PageRank", "host:example.org"))
    assert "\x1b" not in shown
    assert pardosa("search", "orb OR zebra", "--terse").stdout.split() == ["1000", SITE + "orb"]


def test_the_printed_body_runs_as_it_is(library):
    body = json.loads(pardosa("search", "orb NEAR/1 wait", "--dsl").stdout)
    assert library.cluster.request("POST", f"/{library.cluster.index}/_search", body)["hits"]["total"]["value"] == 1


def test_an_error_points_at_the_spot(library):
    lines = pardosa("search", "wolf after:soon", status=1).stderr.splitlines()
    assert lines[:2] == ["wolf after:soon", "           ^"]


def test_similar_and_complete(library):
    assert SITE + "orb" in pardosa("similar", SITE + "wolf").stdout
    assert pardosa("complete", "spi").stdout == "spiders\n"


def test_a_search_imports_nothing_heavy():
    code = "import sys, engine.commands.queries; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"scrapy", "sqlalchemy", "numpy", "rich", "psutil"} & set(loaded)
