"""Counts of the results by site, type, language and date, each with the filter that selects it."""

from datetime import UTC, datetime, timedelta

from engine.query.dsl import Json
from engine.query.filters import CONTENT_TYPES
from engine.search.messages import FacetValue

_TERMS = {"site": ("host", "host"), "type": ("content_type", "type"), "language": ("language", "lang")}
_PERIODS = {"past week": 7, "past month": 30, "past year": 365}
_SHORT_TYPES = {types[0]: name for name, types in reversed(CONTENT_TYPES.items())}
_MOST_VALUES = 20


def aggregations() -> Json:
    today = datetime.now(UTC).date()
    ranges = [{"key": name, "from": str(today - timedelta(days))} for name, days in _PERIODS.items()]
    terms = {name: {"terms": {"field": field, "size": _MOST_VALUES}} for name, (field, _) in _TERMS.items()}
    return terms | {"date": {"date_range": {"field": "date", "format": "yyyy-MM-dd", "ranges": ranges}}}


def read(reply: Json) -> dict[str, list[FacetValue]]:
    facets = {
        name: [
            FacetValue(_label(bucket["key"]), bucket["doc_count"], f"{prefix}:{bucket['key']}")
            for bucket in reply[name]["buckets"]
        ]
        for name, (_, prefix) in _TERMS.items()
    }
    periods = [bucket for bucket in reversed(reply["date"]["buckets"]) if bucket["doc_count"]]
    facets["date"] = [FacetValue(p["key"], p["doc_count"], f"after:{p['from_as_string']}") for p in periods]
    return facets


def _label(value: str) -> str:
    return _SHORT_TYPES.get(value) or value.rpartition("/")[2]
