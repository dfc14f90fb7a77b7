"""The crawl state by itself, on both databases: its migration, its queue and its pruning."""

from pathlib import Path

import sqlalchemy as sql
from alembic import command
from alembic.config import Config

from engine.frontier import discovery, hosts, lookups, migrations, pruning, queue, runs, tables
from engine.frontier.crawl_results import ChildKind, CrawlResult
from engine.frontier.database import Database
from engine.frontier.status_updater import StatusUpdater
from engine.outcomes import Disposition, Outcome
from engine.schedule.order import Priority
from engine.schedule.revisit import DAY
from engine.schedule.scope import Admission, DiscoveredUrl, Role, Scope, Seed
from pipelines import urls
from pipelines.model import Link, LinkKind

SITE = "http://example.org/"
HOST = hosts.host_id("example.org")
ADMISSION = Admission(Scope([Seed(SITE, exclude=("/old",))]), 0, 4096)


def column(database, of):
    return {value for (value,) in database.rows(sql.select(of))}


def state_0001(config, monkeypatch, rows):
    def upgrade(connection):
        alembic = Config(attributes={"connection": connection})
        alembic.set_main_option("script_location", str(Path(migrations.__file__).parent))
        command.upgrade(alembic, "0001")
        for table, row in rows:
            connection.execute(sql.table(table, *map(sql.column, row)).insert(), row)

    with monkeypatch.context() as patch:
        patch.setattr(migrations, "upgrade", upgrade)
        Database(config).close()
    return Database(config)


def test_a_released_queue_keeps_its_order_its_times_and_its_refusals(on_either, monkeypatch):
    places = [0, 0.5, 0.6, 0.75, 0.8, 0.9, 0.95, 1, 9.5, 40, 5e5, 1e6 + 21, 1.7e9, 4e9, None]
    url = {"host_id": 1, "url": SITE, "inlinks": 1, "outcome": "queued"}
    rows = [("urls", url | {"id": 99 - number, "due_at": due_at}) for number, due_at in enumerate(places)]
    for key, due_at in enumerate([0, 1.8e6, 1.7e6, 1.7e9, 4e9, None], 1):
        rows.append(("hosts", {"id": key, "name": f"host{key}", "root": "*", "due_at": due_at}))
    database = state_0001(on_either, monkeypatch, rows)
    now = database.now()
    due = queue.due(database, 1, now, 99, ())
    assert [99 - it.id for it in due] == [0, 12, *range(1, 12)]
    assert [Priority(it.priority).name for it in due] == [
        *("URGENT", "REVISIT", "FIRST", "SAMPLE", "SITEMAP", "BUILD_THEN_FETCH", "BUILD", "NEXT_PAGE"),
        *("NEW", "NEW", "NEW", "PROBE", "PROBABLY_NO_PAGE"),
    ]
    assert queue.count_due(database, None, now) == 13
    assert column(database, tables.urls.c.due_at) == {None, 1.7e9, 4e9}
    assert column(database, tables.urls.c.cost) == {0, 8.5, 39, 20}
    assert database.rows(sql.select(tables.urls.c.id).where(~tables.urls.c.admitted)) == [(85,)]
    assert [lease.id for lease in hosts.claim(database, runs.Run(database, "crawl"), None, now, 9)] == [1, 3, 2, 4]


def test_what_a_released_state_said_in_words_becomes_flags(on_either, monkeypatch):
    rows = []
    for key, detail, reason in [
        (1, "cut short; it seems to need JavaScript", "rewritten"),
        (2, "", "replaced by a page with none of its links"),
    ]:
        row = {"id": key, "host_id": 1}
        rows += [
            ("urls", row | {"url": SITE, "outcome": "added", "detail": detail}),
            ("pages", row | {"version": 1}),
            ("proposals", row | {"reason": reason, "since": 1, "seen_at": 1}),
        ]
    database = state_0001(on_either, monkeypatch, rows)
    assert database.rows(sql.select(tables.pages.c.id).where(tables.pages.c.needs_javascript)) == [(1,)]
    assert database.rows(sql.select(tables.proposals.c.id).where(tables.proposals.c.is_replacement)) == [(2,)]


def test_short_and_much_linked_urls_come_first_and_a_submitted_one_before_all(on_either):
    database = Database(on_either)
    for paths in (["a.zip", "deep/down", "short", "much/linked/to", "sent/in/late"], *[["much/linked/to"] * 2] * 2):
        discovery.offer(database, ADMISSION, [DiscoveredUrl(SITE + path) for path in paths])
    discovery.offer(database, ADMISSION, [DiscoveredUrl(f"{SITE}sent/in/late", priority=Priority.URGENT)])

    def order(due_by):
        return [it.url.removeprefix(SITE) for it in queue.due(database, HOST, due_by, 9, ())]

    assert order(database.now()) == ["sent/in/late", "much/linked/to", "short", "deep/down", "a.zip"]
    assert order(None) == ["sent/in/late"]


def test_a_refused_url_is_forgotten_a_month_after_the_last_link_to_it(on_either):
    database = Database(on_either)
    discovery.offer(database, ADMISSION, [DiscoveredUrl(SITE), DiscoveredUrl(f"{SITE}map", role=Role.LISTING)])
    discovery.offer(database, ADMISSION, [DiscoveredUrl("http://far.example/listed", 0, urls.key(f"{SITE}map"))])
    home, updater = queue.due(database, HOST, 0, 1, ())[0], StatusUpdater(database, runs.Run(database, "crawl"), 1e9)

    def link_to(*links):
        updater.commit([CrawlResult(home, database.now(), Disposition(Outcome.NOINDEX), links=links)], ADMISSION)

    def forgotten_after(days):
        pruning.prune(database, database.now() + days * DAY)
        return known - column(database, tables.urls.c.url)

    kept, back, dropped = (Link(f"http://far.example/{name}") for name in ("kept", "back", "dropped"))
    picture = Link(f"{SITE}picture", kind=LinkKind.IMAGE)
    link_to(kept, back, dropped, picture, Link(f"{SITE}old"), Link(f"{SITE}queued"))
    known = column(database, tables.urls.c.url)
    link_to(kept)
    assert forgotten_after(0) == forgotten_after(20) == set()
    link_to(kept, back)
    assert forgotten_after(31) == {dropped.url, picture.url}
    link_to(kept)
    assert forgotten_after(40) == {dropped.url, picture.url}
    assert lookups.redirect_chain(database, urls.key(f"{SITE}old"))[0].outcome == Outcome.EXCLUDED


def test_pruning_keeps_the_latest_crawls_and_what_the_sites_still_need(on_either, monkeypatch):
    monkeypatch.setattr(pruning, "CRAWLS_KEPT", 2)
    database = Database(on_either)
    past = [runs.Run(database, kind) for kind in ("crawl", "crawl", "submit", "crawl", "crawl", "submit")]
    for run in past:
        run.end("finished")
    discovery.offer(database, ADMISSION, [DiscoveredUrl(SITE)])
    gone = {"id": hosts.host_id("gone.example"), "name": "gone.example", "root": "gone.example"}
    part = {"source_id": 1, "id": 2, "seen_at": 1}
    database.execute(
        tables.hosts.insert().values(**gone, next_allowed_at=database.now()),
        tables.hosts.update().where(tables.hosts.c.id == HOST).values(run_id=past[0].id),
        tables.child_documents.insert().values(**part, name=1, kind=ChildKind.RECORD.value),
        tables.child_documents.insert().values(**part, name=2, kind=ChildKind.DESCRIPTION.value),
        tables.child_documents.insert().values(**part, name=3, kind=ChildKind.DESCRIPTION.value, part=b"live"),
    )
    for name in ("example.org", "gone.example"):
        hosts.save_robots(database, f"http://{name}", b"", 0)
        hosts.save_profile(database, hosts.host_id(name), b"profile")
    hosts.want_robots(database, "example.org")

    pruning.prune_daily(database)
    assert column(database, tables.child_documents.c.name) == {1, 3}
    assert [len(column(database, it)) for it in (tables.runs.c.id, tables.robots.c.origin)] == [6, 2]
    assert hosts.robots_wanted_at(database, "example.org")
    assert hosts.load_profile(database, gone["id"])

    pruning.prune(database, database.now() + 100 * DAY)
    assert column(database, tables.runs.c.id) == {past[0].id, *(run.id for run in past[3:])}
    assert column(database, tables.robots.c.origin) == {"http://example.org"}
    assert column(database, tables.profiles.c.host_id) == {HOST}
    assert not hosts.robots_wanted_at(database, "example.org")
    assert len(column(database, tables.hosts.c.name)) == 2
