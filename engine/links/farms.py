"""Link farms: many pages with next to nothing to say, that link to each other and that hardly anyone else links to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

MIN_MEMBERS = 12
OWN_WORDS = 40  # Besides the text of its links.
WORDS_PER_LINK = 4
_MUTUAL_SHARE = 0.8
_VOUCHED_SHARE = 0.2


def members(links: Mapping[int, set[int]], vouched_for: Iterable[int]) -> set[int]:
    """`links` holds the thin pages. `vouched_for` holds those that some page of substance links to.

    A gallery whose pages share a menu is as dense and as thin, but its index links to each of them.
    """
    groups: dict[int, set[int]] = defaultdict(set)
    for page, targets in links.items():
        mutual = {target for target in targets if page in links.get(target, ())}
        if len(mutual) + 1 >= MIN_MEMBERS and len(mutual) >= _MUTUAL_SHARE * len(targets):
            groups[min(page, *mutual)].add(page)
    cliques = [group for group in groups.values() if len(group) >= MIN_MEMBERS]
    inside = set[int]().union(*cliques)
    honest = set(vouched_for).union(*(targets for page, targets in links.items() if page not in inside))
    return set[int]().union(*(group for group in cliques if len(group & honest) <= _VOUCHED_SHARE * len(group)))
