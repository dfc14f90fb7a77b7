"""What a crawl says when it ends: the update report, what needs attention, and how to search."""

import sys
from collections.abc import Iterator, Sequence

from engine.commands._terminal import fail, note, plain
from engine.frontier import queue, runs
from engine.reports import attention
from engine.reports.updates import HEADLINE, update_report
from engine.schedule.lifecycle import Started


def show(crawl: Started, named: Sequence[str], reason: str, *, to_stderr: bool) -> bool:
    """Returns whether every seed that the command named has led to a page."""
    pages = runs.page_count(crawl.stores.database)
    checked = named or [
        seed.url for seed in crawl.sites.scope.seeds if not (seed.paused or crawl.sites.scope.is_banned(seed.url))
    ]
    problems = attention.seed_problems(crawl.stores.database, checked, finished=reason == "finished")
    fatal = [problem for problem in problems if problem.is_barren and (named or not pages)]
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
