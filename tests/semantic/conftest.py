import pytest

from engine.config import Config
from engine.semantic.loading import ModelError, load_encoder
from tests.semantic.shelf import Shelf


@pytest.fixture(scope="session")
def encoder():
    try:
        return load_encoder(Config(), print)
    except ModelError as error:
        pytest.skip(f"{error}. To fetch the model, run .ci/steps/semantic")


@pytest.fixture(scope="module")
def new_shelf(server_url, encoder, tmp_path_factory):
    made = []

    def make(*records):
        made.append(Shelf(server_url, encoder, tmp_path_factory.mktemp("home")))
        made[-1].add(*records).embed()
        return made[-1]

    yield make
    for shelf in made:
        shelf.delete()
