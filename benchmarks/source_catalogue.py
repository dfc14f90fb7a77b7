"""A catalogue whose records only its search form leads to, for the test and the benchmark of the deep web."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from html import escape
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

_SHELVES = 12


class Habits(NamedTuple):
    """How a site searches. None of them lists anything for an empty search."""

    size: int = 10  # Of a page of results.
    pages: bool = False  # Otherwise the first is all that there is.
    menu: bool = False
    ranked: bool = False  # Otherwise in the order of accession.
    titles_only: bool = False


class FormSite:
    def __init__(self, records: Sequence[tuple[str, str]], habits: Habits) -> None:
        self.records, self._habits = dict(enumerate(records)), habits
        self.probes = 0
        self._postings: dict[str, dict[int, float]] = defaultdict(dict)
        for number, (title, text) in self.records.items():
            words = Counter(re.findall(r"\w+", (title if habits.titles_only else f"{title} {text}").lower()))
            for word, count in words.items():
                self._postings[word][number] = count / words.total()

    def answer(self, address: str) -> str | None:
        path, _, query = address.partition("?")
        if path == "/search":
            self.probes += 1
            return self._page("Results", self._results(dict(parse_qsl(query))))
        if path.startswith("/record/") and (record := self.records.get(int(path[8:]))):
            return self._page(record[0], f"<p>{escape(record[1])}</p>")
        return self._page("Library catalogue", "<p>Search our collection of papers.</p>") if path == "/" else None

    def _results(self, asked: dict[str, str]) -> str:
        word, shelf, page = asked.get("q", ""), asked.get("shelf"), int(asked.get("page", 1))
        scores = self._postings.get(word, {}) if word or not shelf else dict.fromkeys(self.records, 0.0)
        hits = [each for each in scores if each in self.records and shelf in (None, str(each % _SHELVES))]
        hits.sort(key=lambda each: -scores[each] * self._habits.ranked)
        shown = hits[(page - 1) * self._habits.size : page * self._habits.size]
        links = [f'<li><a href="/record/{each}">{escape(self.records[each][0])}</a>' for each in shown]
        if self._habits.pages and len(hits) > page * self._habits.size:
            links.append(f'<li><a href="?{escape(urlencode(asked | {"page": page + 1}))}">Next</a>')
        return f"<p>{len(hits)} results for {escape(word)}</p><ul>{''.join(links)}</ul>"

    def _page(self, title: str, body: str) -> str:
        options = "".join(f'<option value="{each}">Shelf {each}' for each in range(_SHELVES))
        menu = f'<select name="shelf"><option value="">Any{options}</select>' * self._habits.menu
        form = f'<form action="/search"><input name="q">{menu}<input type="submit" value="Search"></form>'
        return f"<!doctype html><title>{escape(title)}</title><nav>{form}</nav><h1>{escape(title)}</h1>{body}"
