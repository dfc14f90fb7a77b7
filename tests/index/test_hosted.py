"""Hosted clusters refuse some index settings. The index is made all the same."""

import pytest

from engine.errors import PardosaError
from engine.index import schema
from engine.index.cluster import ClusterError


def settings_of(cluster):
    (found,) = cluster.request("GET", f"/{cluster.index}/_settings?flat_settings=true").values()
    return found["settings"]


def refusing(cluster, monkeypatch, reason_against):
    """The real server, behind the checks of a hosted one."""
    send = cluster.request

    def checked(method, path, body=None, **options):
        if method == "PUT" and (reason := reason_against(body["settings"])):
            raise ClusterError(f"the search cluster answered 400: {reason}", 400, "illegal_argument_exception")
        return send(method, path, body, **options)

    monkeypatch.setattr(cluster, "request", checked)


def serverless(settings):
    if names := [f"index.{name}" for name in settings if name.startswith(("number_of", "auto_expand", "merge."))]:
        return f"Settings [{','.join(names)}] are not available when running in serverless mode"
    if int(settings.get("refresh_interval", "5s")[:-1]) < 5:
        return "index setting [index.refresh_interval=3s] should be either -1 or equal to or greater than 5s."
    return None


def three_zones(settings):
    copies = 1 + int(settings.get("number_of_replicas", settings.get("auto_expand_replicas", "1")[-1]))
    return copies % 3 and "expected max cap on auto expand to be a multiple of total awareness attributes [3];"


def test_serverless_gets_the_analysis_without_the_tuning(cluster, monkeypatch):
    refusing(cluster, monkeypatch, serverless)
    schema.ensure(cluster)
    names = " ".join(settings_of(cluster))
    assert ("analysis" in names, "similarity" in names, "merge.policy" in names) == (True, True, False)


def test_three_zones_get_three_copies(cluster, monkeypatch):
    refusing(cluster, monkeypatch, three_zones)
    cluster.replicas = 1
    with pytest.raises(PardosaError, match="ELASTICSEARCH_REPLICAS=2"):
        schema.ensure(cluster)
    cluster.replicas = None
    schema.ensure(cluster)
    assert settings_of(cluster)["index.auto_expand_replicas"] == "0-2"


def test_any_other_refusal_is_passed_on(cluster, monkeypatch):
    refusing(cluster, monkeypatch, lambda settings: "this action would add too many shards")
    with pytest.raises(ClusterError, match="too many shards"):
        schema.ensure(cluster)
