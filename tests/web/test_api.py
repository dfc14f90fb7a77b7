import json

import jsonschema
import openapi_spec_validator
import pytest

from engine.config import as_environment
from tests.support.commands import start


def test_search_answers_as_the_command_does(world, server):
    command = start("pardosa", "search", "wolf spider", "--json", env=as_environment(world.config))
    assert server.operator().get("/api/search", q="wolf spider").json == json.loads(command.communicate()[0])


def test_a_result_has_its_text_its_marks_and_its_copies(visitor, at):
    reply = visitor.get("/api/search", q="wolf spider").json
    first = reply["results"][0]
    assert reply["total"] == 2
    assert [first["url"], *first["duplicates"]] == at("wolf", "wolf-copy")
    assert (first["title"], first["score"]) == ("Wolf spiders", 1000)
    assert {first["snippet"][start:end].lower()[:4] for start, end in first["highlights"]} == {"wolf", "spid"}


def test_options_reach_the_search(visitor, at):
    pages = [visitor.found("moth", n=10, page=number) for number in (1, 2, 3)]
    assert len({url for page in pages for url in page}) == sum(map(len, pages)) == 23
    assert set(visitor.found("scorpion hunts", match="any")) == set(at("scorpion", "wolf"))
    assert visitor.found("title:(orb OR wolf OR jumping)", sort="date") == at("wolf", "orb", "jumping")
    assert visitor.get("/api/search", q="orb", fields="host, scheme").json["results"][0]["scheme"] == "http"


@pytest.mark.parametrize(
    ("target", "status", "cause"),
    [
        ("search", 400, "q is missing"),
        ("search?q=", 400, "q is missing"),
        ("search?q=%00%ff", 400, "type a word"),
        ("search?q=a&n=0", 400, "n takes a whole number from 1 to 5,000"),
        ("search?q=a&n=ten", 400, "n takes"),
        ("search?q=a&n=" + "9" * 5000, 400, "n takes"),
        ("search?q=a&page=99999", 400, "page is from 1 to 1,000"),
        ("search?q=a&match=`some`", 400, "match takes all or any"),
        ("search?q=a&facets=maybe", 400, "facets takes true or false"),
        ("search?q=a&fields=nope", 400, "no field nope"),
        ("search?q=a+NEAR/x+b", 400, "distance"),
        ("search?q=" + "a+" * 1100, 400, "2,000 characters"),
        ("similar?url=http://example.org/none", 404, "not in the index"),
        ("cached?url=javascript:alert(1)", 404, "not in the index"),
        ("nothing", 404, "no such page"),
        ("submit", 405, "Method Not Allowed"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_error_names_its_cause(visitor, target, status, cause):
    reply = visitor.get(f"/api/{target}")
    assert reply.status == status
    assert cause in reply.json["error"]


def test_a_fault_in_the_query_has_a_position(visitor):
    assert visitor.get("/api/search", q="wolf after:never").json["position"] == 11


def test_every_reply_fits_the_openapi_description(visitor, at):
    description = visitor.get("/api/openapi.json").json
    openapi_spec_validator.validate(description)
    assert description["servers"] == [{"url": f"{visitor.url}/api"}]
    (wolf,) = at("wolf")
    visitor.click(wolf)
    every_extra = dict.fromkeys(("facets", "related", "best_bets", "explain"), "true")
    replies = {
        "/search": visitor.get("/api/search", q='"spider', fields="rank", **every_extra),
        "/complete": visitor.get("/api/complete", q="scorp"),
        "/suggest": visitor.get("/api/suggest", q="scorp"),
        "/similar": visitor.get("/api/similar", url=wolf),
        "/random": visitor.get("/api/random"),
        "/most-visited": visitor.get("/api/most-visited"),
        "/cached": visitor.get("/api/cached", url=wolf, q="silk"),
        "/submit": visitor.submit(wolf),
    }
    assert replies.keys() == description["paths"].keys()
    for path, reply in replies.items():
        (operation,) = description["paths"][path].values()
        schema = operation["responses"][str(reply.status)]["content"][reply.headers["content-type"]]["schema"]
        jsonschema.validate(reply.json, schema | {"components": description["components"]})
    assert replies["/suggest"].json == ["scorp", replies["/complete"].json["completions"]]
    assert "scorpion" in replies["/complete"].json["completions"]


def test_other_origins_may_read_the_api_only_if_they_are_listed(world, server, launch):
    def allowed(server, origin, path="/api/search?q=wolf"):
        return server.visitor(origin=origin).get(path).headers.get("access-control-allow-origin")

    assert allowed(server, "https://www.example.org") is None
    opened = launch(world.config, "--no-crawl", PARDOSA_CORS_ORIGINS="https://WWW.example.org/, example.net")
    assert allowed(opened, "https://www.example.org") == "https://www.example.org"
    assert allowed(opened, "https://example.net", "/api/search") == "https://example.net"
    assert allowed(opened, "https://example.com") is None
    assert allowed(opened, "https://www.example.org", "/operator") is None
    asking = {"access-control-request-method": "POST", "access-control-request-headers": "content-type"}
    preflight = opened.visitor(origin="https://example.net").send("OPTIONS", "/api/submit", headers=asking)
    assert preflight.status == 200
    assert "access-control-allow-credentials" not in preflight.headers
