"""What a crawl says: its progress while it runs, and its report when it ends."""

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text
from scrapy.settings import BaseSettings

from engine.commands.terminal import fail, note, plain
from engine.errors import PardosaError
from engine.frontier import queue, runs
from engine.outcomes import FAILED, Outcome
from engine.reports import attention
from engine.reports.updates import HEADLINE, update_report
from engine.schedule.lifecycle import Started

_PLAIN_SECONDS = 10.0


class Progress:
    def __init__(self, settings: BaseSettings) -> None:
        self.phase = "Crawling"
        self._console = Console(stderr=True, highlight=False, soft_wrap=True, force_terminal=sys.stderr.isatty())
        is_set = (settings.getpriority("LOGSTATS_INTERVAL") or 0) > 0
        self._plain_seconds = settings.getfloat("LOGSTATS_INTERVAL") if is_set else _PLAIN_SECONDS
        self._queued, self._count_again_at = 0, 0.0

    def say(self, message: str) -> None:
        self._console.print(Text(plain(message)))

    @contextmanager
    def showing(self, crawl: Started) -> Iterator[None]:
        done = threading.Event()
        watcher = threading.Thread(target=self._watch, args=(crawl, done), daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join(1)

    def _watch(self, crawl: Started, done: threading.Event) -> None:
        if not self._console.is_terminal:
            last = None
            while self._plain_seconds and not done.wait(self._plain_seconds):
                # A continuous crawl with nothing to do has nothing to say.
                if crawl.run.counts != last or not crawl.run.forever:
                    self.say(self._line(crawl))
                last = crawl.run.counts
            return
        spinner = Spinner("dots", Text(self.phase))
        with Live(spinner, console=self._console, transient=True, auto_refresh=False, redirect_stdout=False) as live:
            while not done.wait(0.25):
                spinner.update(text=Text(plain(self._line(crawl))))
                live.refresh()

    def _line(self, crawl: Started) -> str:
        counts, seconds = crawl.run.counts, max(crawl.stores.database.now() - crawl.run.chapter_from, 0.001)
        done = sum(counts[outcome] for outcome in Outcome)
        parts = [f"{counts[outcome]:,} {outcome}" for outcome in (Outcome.ADDED, Outcome.CHANGED, Outcome.UNCHANGED)]
        parts += [f"{sum(counts[outcome] for outcome in FAILED):,} failed", f"{self._count_queued(crawl):,} queued"]
        waiting = f". Waiting: {crawl.stores.waiting_for}" if crawl.stores.waiting_for else ""
        return f"{self.phase}, {seconds:,.0f} s, {done / seconds:,.1f} URLs/s: {', '.join(parts)}{waiting}"

    def _count_queued(self, crawl: Started) -> int:
        """Counting a long queue is slow, so it gets a hundredth of the time at most."""
        if (started := time.monotonic()) >= self._count_again_at:
            with suppress(PardosaError):
                self._queued = queue.count_due(crawl.stores.database, crawl.sites.focus, crawl.run.due_by())
            self._count_again_at = started + max(1.0, 100 * (time.monotonic() - started))
        return self._queued


def summarise(crawl: Started, named: Sequence[str], reason: str, *, to_stderr: bool) -> bool:
    """Returns whether every seed that the command named has led to a page."""
    pages = runs.page_count(crawl.stores.database)
    checked = named or [
        seed.url for seed in crawl.sites.scope.seeds if not (seed.paused or crawl.sites.scope.is_banned(seed.url))
    ]
    problems = attention.seed_problems(crawl.stores.database, checked, finished=reason == "finished")
    fatal = [problem for problem in problems if problem.has_no_pages and (named or not pages)]
    if not fatal or len(fatal) < len(checked):
        for line in _lines(crawl, reason, pages):
            print(plain(line), file=sys.stderr if to_stderr else sys.stdout, flush=True)
    for problem in problems:
        fail(problem) if problem in fatal else note(f"Note: {problem}")
    return not fatal and reason != "closespider_errorcount"


def _lines(crawl: Started, reason: str, pages: int) -> Iterator[str]:
    report = update_report(crawl.run.counts)
    ending = {"finished": "finished", "shutdown": "stopped"}.get(reason, f"stopped by {reason.upper()}")
    seconds = crawl.stores.database.now() - crawl.run.chapter_from
    yield f"Crawl {ending} after {seconds:,.1f} s: {', '.join(f'{report[name]:,} {name}' for name in HEADLINE)}."
    for name, count in crawl.run.counts.most_common():
        if name not in HEADLINE:
            yield f"{count:>9,} {name}"
    if left := queue.count_due(crawl.stores.database, crawl.sites.focus, crawl.run.started_at):
        yield f"{left:,} URLs are still due. `pardosa crawl` carries on from here."
    yield from attention.lines(crawl.stores.database, crawl.sites.focus)
    option = (
        ""
        if crawl.stores.config.elasticsearch_index == "web"
        else f" -s ELASTICSEARCH_INDEX={crawl.stores.config.elasticsearch_index}"
    )
    yield f"{pages:,} {'page is' if pages == 1 else 'pages are'} in the index. To search:"
    yield f"  pardosa search{option} 'your words'"
    yield f"  curl '{crawl.stores.cluster.servers[0]}/{crawl.stores.config.elasticsearch_index}/_search?q=word&pretty'"
