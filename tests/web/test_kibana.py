"""What can be checked of Kibana's objects, their import and the compose file without Kibana or Docker."""

import email
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

from benchmarks.rig import free_port
from engine.config import SETTINGS, Config
from engine.index.kibana import saved_objects
from engine.index.node import LocalNode
from engine.query.fields import MAPPING
from tests.support.commands import pardosa

ROOT = Path(__file__).parents[2]
FIELDS = MAPPING["mappings"]["properties"]
OBJECTS = saved_objects("web")


def of_type(kind):
    return pytest.mark.parametrize("saved", [it for it in OBJECTS if it["type"] == kind], ids=lambda it: it["id"])


def search(world, body):
    return world.cluster.request("POST", f"/{world.cluster.index}/_search", body)


def test_every_reference_resolves():
    known = {(each["type"], each["id"]) for each in OBJECTS}
    assert {kind for kind, _ in known} == {"index-pattern", "search", "visualization", "dashboard"}
    for each in OBJECTS:
        assert {(reference["type"], reference["id"]) for reference in each["references"]} <= known
        attributes = each["attributes"]
        source = json.loads(attributes.get("kibanaSavedObjectMeta", {}).get("searchSourceJSON", "{}"))
        panels = json.loads(attributes.get("panelsJSON", "[]"))
        wanted = {source.get("indexRefName"), *(f"{p['panelIndex']}:{p['panelRefName']}" for p in panels)} - {None}
        assert wanted == {reference["name"] for reference in each["references"]}


@of_type("index-pattern")
def test_the_data_view_names_real_fields(saved):
    hidden = {each["value"].rstrip("*") for each in json.loads(saved["attributes"]["sourceFilters"])}
    assert hidden | json.loads(saved["attributes"]["fieldFormatMap"]).keys() <= FIELDS.keys()


@of_type("search")
def test_a_saved_search_names_real_fields_and_runs(world, saved):
    attributes = saved["attributes"]
    query = json.loads(attributes["kibanaSavedObjectMeta"]["searchSourceJSON"])["query"]["query"]
    named = re.findall(r"(\w+):", query.replace("_exists_:", "")) + re.findall(r"_exists_:(\w+)", query)
    assert {*attributes["columns"], *named} <= FIELDS.keys()
    body = {"query": {"query_string": {"query": query or "*"}}, "sort": [dict([pair]) for pair in attributes["sort"]]}
    assert bool(search(world, body)["hits"]["hits"]) == ("demoted" not in saved["id"])


@of_type("visualization")
def test_each_aggregation_of_a_chart_runs(world, saved):
    for aggregation in json.loads(saved["attributes"]["visState"])["aggs"]:
        if aggregation["type"] != "count":
            asked = aggregation["params"]
            assert asked["field"] in FIELDS
            interval = {"calendar_interval": f"1{asked['interval']}"} if "interval" in asked else {}
            body = {"size": 0, "aggs": {"it": {aggregation["type"]: {"field": asked["field"], **interval}}}}
            found = search(world, body)["aggregations"]["it"]
            assert found.get("buckets") or found.get("value")


class StandIn(BaseHTTPRequestHandler):
    """Kibana's documented call: a multipart `file` that is named .ndjson, with the kbn-xsrf header."""

    def do_POST(self):
        head = f"content-type: {self.headers['content-type']}\r\n\r\n".encode()
        (part,) = email.message_from_bytes(head + self.rfile.read(int(self.headers["content-length"]))).get_payload()
        assert self.headers["kbn-xsrf"]
        assert part.get_param("name", header="content-disposition") == "file"
        assert part.get_filename().endswith(".ndjson")
        objects = [json.loads(line) for line in part.get_payload(decode=True).splitlines()]
        self.server.calls.append((self.path, self.headers["authorization"], objects))
        status, reply = self.server.reply or (200, {"success": True, "successCount": len(objects)})
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


@pytest.fixture
def kibana():
    with HTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.calls, server.reply, server.url = [], None, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_import_call(kibana):
    settings = ("-s", "ELASTICSEARCH_INDEX=library", "-s", "ELASTICSEARCH_API_KEY=a2V5")
    said = pardosa("kibana", f"{kibana.url}/s/team/app/home#/", *settings).stdout
    ((path, authorization, objects),) = kibana.calls
    assert (path, authorization) == ("/s/team/api/saved_objects/_import?overwrite=true", "ApiKey a2V5")
    assert objects[0]["attributes"]["title"] == "library"
    assert len(objects) == len(OBJECTS)
    assert "web" not in json.dumps(objects)
    assert f"{kibana.url}/s/team/app/dashboards#/view/{objects[-1]['id']}" in said


def test_the_link_follows_the_id_that_a_second_space_gives_the_dashboard(kibana):
    results = [{"type": it["type"], "id": it["id"], "destinationId": f"new-{it['type']}"} for it in OBJECTS]
    kibana.reply = (200, {"success": True, "successResults": results})
    assert "/s/second/app/dashboards#/view/new-dashboard\n" in pardosa("kibana", f"{kibana.url}/s/second").stdout


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((200, {"success": False, "errors": [{"id": "a", "error": {"type": "conflict"}}]}), "refused a (conflict)"),
        ((401, {}), "wants a login"),
        ((422, {"message": "too new\x1b[2J"}), "answered 422: too new [2J"),
        ((200, "a page"), "is this Kibana"),
    ],
)
def test_a_refusal_is_reported(kibana, reply, cause):
    kibana.reply = reply
    assert cause in pardosa("kibana", kibana.url, status=1).stderr


def test_an_absent_kibana_is_reported_without_the_password():
    said = pardosa("kibana", f"http://elastic:sesame@127.0.0.1:{free_port()}", status=1).stderr
    assert "connection refused" in said
    assert "sesame" not in said


def test_the_compose_file_fits_pardosa_and_stays_on_loopback():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    assert all(port.startswith("127.0.0.1:") for each in services.values() for port in each.get("ports", ()))
    assert services["pardosa"]["environment"].keys() <= SETTINGS
    watermarks = {name: it for name, it in LocalNode(Config(), print).settings(ROOT).items() if "watermark" in name}
    assert len(watermarks) == 3
    assert watermarks.items() <= services["elasticsearch"]["environment"].items()
    dockerfile = (ROOT / "Dockerfile").read_text()
    for verb, *rest in (services["dashboards"]["command"], json.loads(re.search(r"^CMD (.*)", dockerfile, re.M)[1])):
        usage = pardosa(verb, "--help").stdout
        assert all(word in usage for word in rest if word.startswith("--"))
    assert all(
        (ROOT / name).exists() for line in re.findall(r"^COPY (.*)", dockerfile, re.M) for name in line.split()[:-1]
    )
