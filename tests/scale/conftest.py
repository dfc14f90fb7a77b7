import pytest

from engine import config as configuration


@pytest.fixture
def on_postgres(config, postgres_server, monkeypatch):
    monkeypatch.setenv("PARDOSA_STATE_URL", postgres_server.url)
    return configuration.load()


@pytest.fixture(params=["sqlite", "postgres"])
def on_either(request, config, monkeypatch):
    monkeypatch.setenv("PARDOSA_STATE_URL", "")
    return request.getfixturevalue("on_postgres") if request.param == "postgres" else configuration.load()
