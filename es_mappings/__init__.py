"""Index definitions, as JSON that curl can PUT."""

import json
from pathlib import Path
from typing import Any


def definition(name: str) -> dict[str, Any]:
    loaded: dict[str, Any] = json.loads(Path(__file__).with_name(f"{name}.json").read_bytes())
    return loaded
