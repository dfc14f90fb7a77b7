"""The OpenAPI 3.1 description, made from the types that the API itself reads and writes."""

from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from engine.web import parameters
from engine.web.faults import Error

Json = dict[str, Any]


class Operation(NamedTuple):
    path: str
    function: Callable[..., object]
    takes: type[Struct]
    gives: object
    media_type: str = "application/json"
    method: str = "get"  # A post takes its parameters as a JSON body.


def describe(operations: Sequence[Operation], name: str, address: str) -> Json:
    kinds = list(
        dict.fromkeys(
            [Error, *(op.gives for op in operations), *(op.takes for op in operations if op.method == "post")]
        )
    )
    references, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    schema_of = dict(zip(kinds, references, strict=True))
    # `Results.to_json` lifts the chosen fields into the result itself.
    components["Result"]["additionalProperties"] = {"description": "The fields that were asked for with `fields`."}
    components["Results"].pop("description", None)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": f"{name} search API",
            "version": version("pardosa"),
            "description": "Every string is plain text: escape it before it goes into a page. "
            "A highlight is a pair of offsets into its text, in Unicode code points.",
        },
        "servers": [{"url": address}],
        "security": [{}, {"operator": []}],
        "paths": {op.path: {op.method: _operation(op, schema_of)} for op in operations},
        "components": {
            "schemas": components,
            "securitySchemes": {
                "operator": {
                    "type": "http",
                    "scheme": "bearer",
                    "description": "The operator's token adds private pages, and lifts the limits on submissions.",
                }
            },
        },
    }


def _operation(operation: Operation, schema_of: dict[Any, Json]) -> Json:
    def content(kind: object, media_type: str = "application/json") -> Json:
        return {"content": {media_type: {"schema": schema_of[kind]}}}

    described: Json = {
        "operationId": operation.function.__name__,
        "summary": operation.function.__doc__,
        "responses": {
            "200": {"description": "Done."} | content(operation.gives, operation.media_type),
            "4XX": {"description": "The message names the cause. A 429 has Retry-After."} | content(Error),
            "502": {"description": "The search cluster refuses the site's account."} | content(Error),
            "503": {"description": "The search cluster is down or busy, or the search costs too much."}
            | content(Error),
        },
    }
    if operation.method == "post":
        return described | {"requestBody": {"required": True} | content(operation.takes)}
    described["parameters"] = [
        {
            "name": name,
            "in": "query",
            "description": schema.pop("description"),
            "required": "default" not in schema,
            "schema": {"type": "boolean"} if "anyOf" in schema else schema,  # A query string has no null.
        }
        for name, schema in parameters.schemas(operation.takes).items()
    ]
    return described
