"""The standard robots.txt cases: python -m benchmarks.conformance.robots --shared PATH"""

import json
import sys
from base64 import b64decode
from typing import Any

from benchmarks import rig
from engine.schedule.robots import Robots
from pipelines import urls

# Where we mean to differ from the label, and why.
_ESCAPED_FIRST = "the label is for a URL that was not percent-encoded, and the crawl always encodes it first"
DIFFERENCES = {
    "google/non-ascii-paths/1/1": _ESCAPED_FIRST,
    "google/non-ascii-paths/2/1": _ESCAPED_FIRST,
    "google/non-ascii-paths/3/0": "RFC 9309 decodes unreserved octets before it compares, so %62%61%7A is baz",
}


def allows(case: dict[str, Any]) -> bool:
    """As in a crawl, the URL has been resolved before robots.txt is asked."""
    return Robots(b64decode(case["robots_b64"]), case["agent"]).allows(urls.normalise(case["url"]) or case["url"])


def main() -> int:
    lines = (rig.options(__doc__).parse_args().shared / "data" / "robots" / "cases.jsonl").read_text().splitlines()
    cases = [case for case in map(json.loads, lines) if case["kind"] == "standard"]
    differing = {case["id"] for case in cases if allows(case) != case["allowed"]}
    for name, reason in DIFFERENCES.items():
        print(f"{name} differs on purpose: {reason}")
    failed = sorted(differing ^ DIFFERENCES.keys())
    for name in failed:
        print(f"FAILED {name}")
    print(f"robots: {len(cases) - len(differing)} of {len(cases)} standard cases as labelled, {len(failed)} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
