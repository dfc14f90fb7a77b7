import json
from contextlib import ExitStack

import pytest

from benchmarks.source_servers import NotInstalledError
from tests.support.commands import pardosa


@pytest.fixture
def launch():
    """Starts real servers, and stops them when the test ends."""
    with ExitStack() as stack:

        def start(server):
            try:
                return stack.enter_context(server)
            except NotInstalledError as missing:
                pytest.skip(str(missing))

        yield start


@pytest.fixture
def found(config):
    """The URLs that `pardosa search` gives."""
    return lambda query: [each["url"] for each in json.loads(pardosa("search", query, "--json").stdout)["results"]]
