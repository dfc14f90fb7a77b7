import secrets

import pytest

from tests.search.library import Library


@pytest.fixture(scope="module")
def new_library(server_url):
    made = []

    def make(*records):
        made.append(Library(server_url, f"test-{secrets.token_hex(5)}"))
        return made[-1].add(*records) if records else made[-1]

    yield make
    for library in made:
        library.delete()
