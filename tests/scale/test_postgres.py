import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import sqlalchemy as sql
from msgspec.structs import replace

from benchmarks.rig import free_port
from engine.config import Secret
from engine.errors import PardosaError
from engine.frontier import tables
from engine.frontier.database import Database, StateError, rerun_on_conflict
from engine.stores import MAINTENANCE, Stores
from tests.support.commands import crawl, pardosa, recrawl
from tests.support.sites import hub


def store(database, name, value):
    with database.write() as connection:
        database.set_fact(connection, name, value)


def everything(database):
    return {table.name: sorted(map(repr, database.rows(sql.select(table)))) for table in tables.metadata.sorted_tables}


def test_a_moved_crawl_carries_on_where_it_was(serve, indexed, config, postgres_server, monkeypatch):
    monkeypatch.setenv("PARDOSA_STATE_URL", "")
    site, there = serve(hub(5)), f"PARDOSA_STATE_URL={postgres_server.url}"
    crawl(site.url)
    source = Database(replace(config, pardosa_state_url=None))
    before = everything(source)
    source.close()
    assert "ssw0rd" not in pardosa("move", "-s", there).stdout
    assert everything(Database(replace(config, pardosa_state_url=Secret(postgres_server.url)))) == before
    assert "0 added, 0 changed, 6 unchanged" in recrawl(PARDOSA_STATE_URL=postgres_server.url).stdout
    assert "nothing to crawl" in crawl(status=1).stderr
    assert "holds a crawl already" in pardosa("move", "-s", there, status=1).stderr


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("postgresql://pardosa:sesame@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgresql://pardosa@127.0.0.1:{closed}/postgres?password=sesame", "refused"),
        ("postgresql://pardosa:open@sesame@127.0.0.1:{port}/postgres", "write @ as %40"),
        ("mysql://pardosa:sesame@127.0.0.1:{port}/postgres", "takes a URL such as"),
        ("sesame", "takes a URL such as"),
    ],
)
def test_a_wrong_url_is_explained_without_its_password(config, postgres_server, url, complaint):
    url = url.format(port=postgres_server.port, closed=free_port())
    with pytest.raises(PardosaError, match=complaint) as raised:
        Database(replace(config, pardosa_state_url=Secret(url)))
    assert "sesame" not in str(raised.value)


def test_each_index_has_its_own_state_and_any_text_can_be_stored(on_postgres):
    first, second = (Database(replace(on_postgres, elasticsearch_index="long.name-" * 9 + end)) for end in "ab")
    store(first, "etag", "a\0b\udcff")
    assert (first.fact("etag"), second.fact("etag")) == ("a\ufffdb?", None)


def test_time_is_the_databases_whatever_this_machines_clock_says(on_postgres, monkeypatch):
    before = time.time()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: before + 3600)
        now = Database(on_postgres).now()
    assert before - 1 < now < time.time() + 1


def test_a_failed_transaction_stores_nothing_and_a_dropped_connection_is_replaced(on_postgres, postgres_server):
    database = Database(on_postgres)
    for number in range(8):  # The driver prepares a statement that it has seen five times.
        store(database, "kept", str(number))
    with pytest.raises(ZeroDivisionError), database.write() as connection:
        database.set_fact(connection, "kept", "no")
        raise ZeroDivisionError
    with psycopg.connect(postgres_server.url) as session:
        session.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'pardosa'")
    time.sleep(1.1)
    assert list(database.stream(sql.select(tables.facts.c.value))) == [[("7",)]]


def test_a_frozen_writer_is_thrown_out(on_postgres):
    frozen, other = (Database(replace(on_postgres, pardosa_lease_seconds=2)) for _ in range(2))
    with pytest.raises(StateError), frozen.write(alone=False) as connection:
        frozen.set_fact(connection, "winner", "frozen")
        store(other, "winner", "other")
    assert other.fact("winner") == "other"


def test_transactions_that_deadlock_both_get_through(on_postgres):
    database, halfway = Database(on_postgres), {name: threading.Event() for name in "ab"}

    @rerun_on_conflict
    def write(first, second):
        with database.write(alone=False) as connection:
            database.set_fact(connection, first, first)
            halfway[first].set()
            halfway[second].wait()
            database.set_fact(connection, second, first)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, "ab", "ba"))
    assert database.fact("a") == database.fact("b") is not None


def test_whoever_loses_the_upkeep_lock_writes_no_more(on_postgres, postgres_server):
    stores = Stores(on_postgres, print)
    with stores.database.exclusive(MAINTENANCE), psycopg.connect(postgres_server.url) as session:
        session.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory'")
        with pytest.raises(StateError, match="lost a lock"):
            store(stores.database, "a", "b")
        with pytest.raises(StateError, match="lost a lock"):
            stores.writer.write([b"{}\n"])
    store(stores.database, "a", "b")
