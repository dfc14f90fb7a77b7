"""Words as the index cuts them. The pattern is the mapping's own, so the two cannot drift apart."""

import re
import unicodedata
from functools import cache

from engine.query.fields import MAPPING

# Lucene's English list, which the `stem_without_stop_words` analyzer drops.
STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a an and are as at be but by for if in into is it no not of on or such that the their then there these they "
        "this to was will with",
    )
)
_UNDECOMPOSED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "ـ": ""})


def composed(text: str) -> str:
    """One spelling of each letter, and no soft hyphens. Here it costs a hundredth of what a filter on the node does."""
    return text if text.isascii() else unicodedata.normalize("NFC", text.replace("\u00ad", "").replace("\u2060", ""))


@cache
def word_pattern() -> re.Pattern[str]:
    """Underscores part words, and each character of a script without spaces is a word."""
    return re.compile(MAPPING["settings"]["analysis"]["tokenizer"]["bare_words"]["pattern"])


def split(text: str) -> list[str]:
    return word_pattern().findall(text)


def is_unspaced(word: str) -> bool:
    """Whether this is one character of Chinese, Japanese, Korean, Thai or a like script."""
    return not word.isascii() and len(split(word[0] * 2)) == 2


def fold(word: str) -> str:
    """Lower case without accents, for comparing words outside the index."""
    if word.isascii():
        return word.lower()
    letters = unicodedata.normalize("NFKD", word).casefold().translate(_UNDECOMPOSED)
    return unicodedata.normalize("NFC", "".join(c for c in letters if not unicodedata.combining(c)))
