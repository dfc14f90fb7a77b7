"""Loads the data view, the saved searches and the dashboard through Kibana's saved objects API."""

from importlib.resources import files

import msgspec
import urllib3

from engine.config import Config
from engine.errors import PardosaError
from engine.index.cluster import Json, authorization, cause_of, tls_context

_SHIPPED_FOR = "web"


def saved_objects(index: str) -> list[Json]:
    """Each index gets objects of its own, so that several can be loaded side by side."""
    text = files("es_mappings").joinpath("kibana/pardosa.ndjson").read_text(encoding="utf-8")
    text = text.replace(f'"pardosa-{_SHIPPED_FOR}-', f'"pardosa-{index}-').replace(f"({_SHIPPED_FOR})", f"({index})")
    objects: list[Json] = msgspec.json.Decoder().decode_lines(text)
    for view in (each for each in objects if each["type"] == "index-pattern"):
        view["attributes"]["title"] = index
    return objects


def load(config: Config, typed: str) -> str:
    """Returns the dashboard's address. Kibana takes the cluster's own accounts."""
    address = _address(typed)
    base = address._replace(auth=None).url
    objects = saved_objects(config.elasticsearch_index)
    try:
        reply = urllib3.PoolManager(ssl_context=tls_context(config), retries=False).request(
            "POST",
            f"{base}/api/saved_objects/_import?overwrite=true",
            fields={"file": ("pardosa.ndjson", msgspec.json.Encoder().encode_lines(objects), "application/ndjson")},
            headers={"kbn-xsrf": "true"} | authorization(Config() if address.auth else config, address.auth),
            timeout=config.elasticsearch_timeout,
        )
    except urllib3.exceptions.HTTPError as error:
        raise PardosaError(f"cannot reach Kibana at {base} ({cause_of(error)})") from None
    imported = _checked(base, reply).get("successResults", [])
    dashboard = next(each for each in (*imported, *objects) if each["type"] == "dashboard")
    # Where another space already has an object's id, Kibana gives it a new one.
    return f"{base}/app/dashboards#/view/{dashboard.get('destinationId', dashboard['id'])}"


def _address(typed: str) -> urllib3.util.Url:
    """An address copied from the browser has one of Kibana's pages on its end."""
    try:
        address = urllib3.util.parse_url(typed.strip() if "://" in typed else f"http://{typed.strip()}")
    except ValueError:
        address = urllib3.util.Url()
    if address.scheme not in ("http", "https") or not address.host:
        raise PardosaError("give Kibana's address, such as http://localhost:5601")
    return address._replace(path=f"{address.path or ''}/".partition("/app/")[0].rstrip("/"), query=None, fragment=None)


def _checked(base: str, reply: urllib3.BaseHTTPResponse) -> Json:
    try:
        body = msgspec.json.decode(reply.data, type=dict)
    except msgspec.DecodeError:
        body = {}
    if reply.status == 401:
        raise PardosaError(f"{base} wants a login: set ELASTICSEARCH_USERNAME and _PASSWORD, or ELASTICSEARCH_API_KEY")
    if "osd-name" in reply.headers:
        raise PardosaError(f"{base} is OpenSearch Dashboards, which cannot import Kibana's objects")
    if "success" not in body:
        moved = reply.get_redirect_location()
        reason = f"it redirects to {moved}" if moved else body.get("message", "is this Kibana, and has it started?")
        raise PardosaError(f"{base} answered {reply.status}: {reason}")
    if not body["success"]:  # Refusals come inside a 200.
        refused = ", ".join(f"{each['id']} ({each['error']['type']})" for each in body.get("errors", ()))
        raise PardosaError(f"Kibana refused {refused or 'the import'}")
    return body
