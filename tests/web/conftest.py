import secrets
from types import SimpleNamespace

import pytest

from engine.config import Config, Secret, as_environment
from engine.index.cluster import connect
from tests.support.commands import start
from tests.support.sites import Site
from tests.web.running import Server
from tests.web.world import private_pages, public_pages


@pytest.fixture(scope="session")
def world(server_url, state_url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("world")
    public, private = Site(public_pages()), Site(private_pages(), host="127.0.0.2")
    (folder / "pardosa.toml").write_text(
        f'[[site]]\nseeds = "{public.url}"\n'
        f'[[site]]\nseeds = "{private.url}"\nlogin = {{ username = "staff", password = "sesame" }}\n'
    )
    config = Config(
        elasticsearch_servers=(server_url,),
        elasticsearch_index=f"test-{secrets.token_hex(5)}",
        pardosa_home=str(folder / "home"),
        pardosa_state_url=state_url and Secret(state_url),
        download_delay=0,
    )
    cluster = connect(config)
    crawl = start("pardosa", "crawl", env=as_environment(config), cwd=folder)
    said = crawl.communicate()
    assert crawl.returncode == 0, said
    yield SimpleNamespace(config=config, cluster=cluster, folder=folder, public=public, private=private)
    public.close()
    private.close()
    for name in cluster.request("GET", f"/{cluster.index}*/_alias"):
        cluster.request("DELETE", f"/{name}")
    cluster.request("DELETE", f"/_scripts/{cluster.index}", allow=[404])


@pytest.fixture(scope="session")
def server(world):
    running = Server(world.config, world.folder)
    yield running
    running.stop()


@pytest.fixture
def visitor(server):
    return server.visitor()


@pytest.fixture
def at(world):
    """The URLs of pages on the public site."""
    return lambda *names: [world.public.url + name for name in names]


@pytest.fixture
def launch(tmp_path):
    """Starts a server of the test's own. Ask for it after `config`, so that it stops before its index goes."""
    started = []

    def launch(config, *options, **settings):
        started.append(Server(config, tmp_path, *options, **settings))
        return started[-1]

    yield launch
    for each in started:
        each.stop()
