"""The operator's synonyms and pins. A file is read again whenever it changes."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from engine.config import read_text
from engine.errors import PardosaError
from engine.query import filters, synonyms
from engine.query.synonyms import Rule, Synonyms
from engine.query.tree import Group, Term, is_plain, wanted_terms
from engine.search.snippets import stems

MAX_PINS = 20
T = TypeVar("T")


class Pins:
    def __init__(self, rules: Sequence[Rule] = ()) -> None:
        self._urls: dict[frozenset[str], list[str]] = {}
        for queries, addresses in rules:
            for query in queries:
                self._urls.setdefault(_key(query), []).extend(addresses)

    def urls_for(self, tree: Group) -> list[str]:
        """For a query of just these plain words, in any order and with any endings."""
        plain = [part.text for part in tree.children if isinstance(part, Term) and is_plain(part)]
        if not self._urls or len(plain) < len(list(wanted_terms(tree))):
            return []
        return self._urls.get(_key(" ".join(plain)), [])[:MAX_PINS]


class OperatorFile(Generic[T]):
    """One rule to a line. Blank lines and those that start with # are skipped."""

    def __init__(self, path: str | None, read_rule: Callable[[str], Rule], build: Callable[[list[Rule]], T]) -> None:
        self._path = Path(path).expanduser().absolute() if path else None
        self._read_rule = read_rule
        self._build = build
        self._loaded: tuple[object, T] = (None, build([]))

    def current(self) -> T:
        if self._path:
            version: object = "unreadable"  # Reading it will say why.
            with suppress(OSError):
                status = self._path.stat()
                version = (status.st_mtime_ns, status.st_size, status.st_ino)
            if version != self._loaded[0]:
                self._loaded = (version, self._build(self._rules(self._path)))
        return self._loaded[1]

    def _rules(self, path: Path) -> list[Rule]:
        rules = []
        for number, line in enumerate(read_text(path).splitlines(), start=1):
            rule = re.split(r"(?:^|\s)#", line)[0]
            try:
                rules += [self._read_rule(rule)] if re.search(r"\w", rule) else []
            except ValueError as error:
                raise PardosaError(f"{path}, line {number}: {error}") from None
        return rules


def synonyms_file(path: str | None) -> OperatorFile[Synonyms]:
    return OperatorFile(path, synonyms.read_rule, Synonyms)


def pins_file(path: str | None) -> OperatorFile[Pins]:
    return OperatorFile(path, _read_pin, Pins)


def _read_pin(line: str) -> Rule:
    left, _, right = line.partition("=>")
    typed = [text.strip(',;"') for text in re.split(r"\s+|[,;](?=https?://)", right)]
    queries, addresses = synonyms.entries(left), [text for text in typed if text]
    if not queries or not addresses:
        raise ValueError("write a pin as: words, other words => URL")
    if wrong := [text for text in addresses if not re.search(r"[./:]", text) or not filters.spellings(text)]:
        raise ValueError(f"{wrong[0]} is not a URL")
    return queries, addresses


def _key(query: str) -> frozenset[str]:
    return frozenset(stem for word in synonyms.key(query) for stem in stems(word))
