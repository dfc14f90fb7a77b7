"""The examples of docs/curl-and-kibana.md, run by a real shell and a real curl."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from engine.config import as_environment
from engine.index import search_template
from tests.support.commands import BIN
from tests.web.world import SECRET

EXAMPLES = re.findall(
    r"```sh\n(.*?)```", (Path(__file__).parents[2] / "docs/curl-and-kibana.md").read_text(), re.DOTALL
)
# A word that tells the example, and the titles that it must find. A list is in order.
EXPECTED = {
    "q=spiders": {"Wolf spiders", "Orb weavers", "Jumping spiders", "Scorpions", f"{SECRET} 1", f"{SECRET} 2"},
    "_search/template": ["Wolf spiders", "Orb weavers"],
    "--dsl": {"Jumping spiders", "Spider notes"},
    "must_not": {"Wolf spiders", "Orb weavers"},
    "intervals": ["Orb weavers"],
    "most_fields": ["Wolf spiders", "Orb weavers"],
    "aggs": [],
}


@pytest.mark.skipif(not shutil.which("curl"), reason="install curl with: apt-get install curl")
@pytest.mark.parametrize(("example", "telling"), list(zip(EXAMPLES, EXPECTED, strict=True)), ids=list(EXPECTED))
def test_an_example_finds_what_it_says(world, server_url, example, telling):
    assert telling in example
    index = world.cluster.index
    script = example.replace("localhost:9200/web", f"{server_url}/{index}").replace('"id": "web"', f'"id": "{index}"')
    environment = as_environment(world.config) | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    reply = json.loads(subprocess.run(["sh", "-c", script], env=environment, capture_output=True, check=True).stdout)
    assert type(EXPECTED[telling])(hit["_source"]["title"] for hit in reply["hits"]["hits"]) == EXPECTED[telling]
    if telling == "aggs":
        assert [site["key"] for site in reply["aggregations"]["sites"]["buckets"]] == ["127.0.0.1", "127.0.0.2"]


def by_template(world, **parameters):
    asked = {"id": world.cluster.index, "params": parameters}
    hits = world.cluster.request("POST", f"/{world.cluster.index}/_search/template", asked)["hits"]["hits"]
    return [hit["_source"]["url"] for hit in hits]


@pytest.mark.parametrize("words", ["spider", "silk web", "Wolf Spiders", "feathered moth", "spinne", "العناكب"])
def test_the_template_ranks_as_the_site_does(world, visitor, words):
    assert by_template(world, q=words) == visitor.found(words) != []
    assert by_template(world, q=words, n=2, **{"from": 2}) == visitor.found(words, n=2, page=2)


def test_the_template_takes_any_text_as_words_and_hides_private_pages(world, at):
    assert by_template(world, q='"hunts\\\n"}}') == at("wolf")
    assert by_template(world, q=SECRET) == []


def test_a_changed_ranking_replaces_the_template(cluster):
    for source in ('{"size": 1}', '{"size": 2}'):
        assert search_template.store(cluster, source)
        assert cluster.request("GET", f"/_scripts/{cluster.index}")["script"]["source"] == source
    cluster.request("DELETE", f"/_scripts/{cluster.index}")
