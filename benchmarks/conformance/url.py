"""The WHATWG URL cases that give http or https, or must fail: python -m benchmarks.conformance.url --shared PATH"""

import json
import sys
from typing import Any

from benchmarks import rig
from pipelines import urls


def expected(case: dict[str, Any]) -> str | None:
    """What a browser would request. It sends neither the fragment nor the login as part of the URL."""
    if case.get("failure"):
        return None
    address = case["href"].partition("#")[0]
    query = "?" + address.partition("?")[2] if "?" in address else ""
    return f"{case['protocol']}//{case['host']}{case['pathname']}{query}"


def resolved(case: dict[str, Any]) -> str | None:
    return urls.resolve(case["base"], case["input"]) if case["base"] else urls.normalise(case["input"])


def main() -> int:
    entries = json.loads((rig.options(__doc__).parse_args().shared / "data" / "url" / "urltestdata.json").read_text())
    cases = [it for it in entries if isinstance(it, dict) and it.get("protocol", "http:") in ("http:", "https:")]
    failed = [case for case in cases if resolved(case) != expected(case)]
    for case in failed:
        print(f"FAILED {case['input']!a} on {case['base']!a}: {resolved(case)!a}, not {expected(case)!a}")
    print(f"url: {len(cases) - len(failed)} of {len(cases)} cases as a browser reads them, {len(failed)} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
