"""Link farms: many pages that link to each other and that hardly anyone else links to.

A department whose sidebar lists all its pages has that shape too. So a farm must also say nothing, or serve spam.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from pipelines.extractors.words import tokens

MIN_MEMBERS = 12
OWN_WORDS = 40  # Besides the text of its links.
WORDS_PER_LINK = 4
_MUTUAL_SHARE = 0.8
_VOUCHED_SHARE = 0.2
_NEW_WORDS_PER_PAGE = 1.5  # Less than a person's name.


def cliques(links: Mapping[int, set[int]], vouched_for: Iterable[int]) -> list[set[int]]:
    """`links` holds the thin pages. `vouched_for` holds those that a seed or some page of substance links to."""
    groups: dict[int, set[int]] = defaultdict(set)
    for page, targets in links.items():
        mutual = {target for target in targets if page in links.get(target, ())}
        if len(mutual) + 1 >= MIN_MEMBERS and len(mutual) >= _MUTUAL_SHARE * len(targets):
            groups[min(page, *mutual)].add(page)
    dense = [group for group in groups.values() if len(group) >= MIN_MEMBERS]
    inside = set[int]().union(*dense)
    honest = set(vouched_for).union(*(targets for page, targets in links.items() if page not in inside))
    return [group for group in dense if len(group & honest) <= _VOUCHED_SHARE * len(group)]


def serves_spam(group: set[int], links: Mapping[int, set[int]], spam: Collection[int]) -> bool:
    """Whether most of it is spam, or links to one page of spam outside it."""
    promoted = Counter(target for page in group for target in links[page] - group if target in spam)
    return 2 * max(sum(page in spam for page in group), *promoted.values(), 0) > len(group)


def says_nothing(texts: Sequence[str]) -> bool:
    """Whether the pages, less the lines that most of them share, add hardly a word to one another."""
    lines = Counter(line for text in texts for line in set(text.split("\n")))
    words = {word for line, count in lines.items() if 2 * count <= len(texts) for word in tokens(line)}
    return len(words) < _NEW_WORDS_PER_PAGE * len(texts)
