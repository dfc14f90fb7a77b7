"""Words: counting them, choosing the weightiest, and telling their language."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from itertools import filterfalse, islice
from math import log
from operator import mul
from unicodedata import normalize

from turbohtml.detect import LanguageDetection, detect_language

from pipelines.extractors.stop_words import STOP_WORDS

WEIGHTY_WORDS = 100
_SAMPLE = 6_000  # Characters. A longer text is counted in evenly spread slices.
_SLICES = 20
_LONGEST = 40

_SEPARATORS = bytes(
    byte if byte > 127 or chr(byte).isalnum() or byte == ord("_") else 32 for byte in range(256)
).lower()
_GAPS = bytes(32 if byte <= 32 else ord("x") for byte in range(256))
_HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff々"
_UNSPACED = re.compile(f"[{_HAN}\u3041-\u30ff]+")
# \w leaves out the vowel marks of Hebrew, Arabic and the Indic scripts.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0e3a\u0e40-\u0e4e"
_PIECE = re.compile(f"([{_HAN}]+)|[\u30a1-\u30fa\u30fc]+|(?:[^\\W{_HAN}\u3041-\u30ff]|[{_MARKS}])+")
_PARTICLES = re.compile("[的了是在和与與或也都就而及把被这這那个個们們之]")
_DAMPED = [0.0, *(1 + log(count) for count in range(1, _SAMPLE + _SLICES))]

_PAIRS = """afr:af amh:am ara:ar aze:az bel:be ben:bn bul:bg cat:ca ces:cs cmn:zh cym:cy dan:da deu:de ell:el eng:en
est:et fin:fi fra:fr guj:gu heb:he hin:hi hrv:hr hun:hu hye:hy ind:id ita:it jpn:ja kan:kn kat:ka khm:km kor:ko lav:lv
lit:lt mal:ml mar:mr mkd:mk mya:my nep:ne nld:nl nob:no pan:pa pes:fa pol:pl por:pt ron:ro rus:ru sin:si slk:sk slv:sl
spa:es srp:sr swe:sv tam:ta tel:te tgl:tl tha:th tur:tr ukr:uk urd:ur vie:vi"""
_DETECTED = dict(pair.split(":") for pair in _PAIRS.split())
_ALIASES = _DETECTED | {"ger": "de", "fre": "fr", "zho": "zh", "nb": "no", "nn": "no", "iw": "he", "jp": "ja"}
_CONFIDENT = LanguageDetection(threshold=0.5, allowed=frozenset(_DETECTED))
_TAG = re.compile(r"\s*([a-z]{2,3})(?![a-z])")
_LANGUAGE_SAMPLE = 600  # Characters.
_PROSE_SHARE = 0.18  # Of function words. Prose has about twice as many.
_FEWEST_TO_OVERRULE = 10  # Words.
_OTHER_SCRIPT = re.compile(r"[\u0370-\u1dff\u3040-\ud7ff]+")
_RUSSIAN_LETTER, _NOT_RUSSIAN_LETTER = re.compile("[ыэё]"), re.compile("[іўәғқңөүұ]")
_KANA = re.compile(r"[\u3041-\u30fa]")
_ONLY_ENGLISH = STOP_WORDS["en"].difference(*(words for code, words in STOP_WORDS.items() if code != "en"))


def tokens(text: str) -> list[str]:
    """Runs of letters and digits in lower case. Punctuation beyond ASCII stays attached."""
    return _ascii_tokens(text.lower())


def _ascii_tokens(text: str) -> list[str]:
    return text.encode("utf-8", "replace").translate(_SEPARATORS).decode().split()


def count_words(text: str) -> int:
    """Chinese and Japanese are counted by the character, as word processors do."""
    data = text.encode("utf-8", "replace")
    if len(data) < len(text) * 1.05 or not _UNSPACED.search(text):
        return data.translate(_GAPS).count(b" x") + bool(data)
    rest = _UNSPACED.sub(" ", text)
    return len(rest.split()) + sum(map(len, _UNSPACED.findall(text)))


def frequencies(text: str) -> Counter[str]:
    counts = Counter(_ascii_tokens(text := sample(text)))
    if not text.isascii():
        for token, count in [(token, counts.pop(token)) for token in list(filterfalse(str.isascii, counts))]:
            for word in _cached_pieces(token) if len(token) < 20 else _pieces(token):
                counts[word] = counts.get(word, 0) + count
    return counts


def sample(text: str) -> str:
    if len(text) <= _SAMPLE:
        return text
    width = _SAMPLE // _SLICES
    slices = (text[start : start + width] for start in range(0, len(text), -(-len(text) // _SLICES)))
    return " ".join(
        _whole_words(part) if number else part.rpartition(" ")[0] or part for number, part in enumerate(slices)
    )


def weightiest(
    body: str,
    placed: Iterable[tuple[str, float]],
    language: str | None,
    rarities: Callable[[Iterable[str]], Iterable[float]],
) -> tuple[str, ...]:
    """Frequency, plus a bonus for each prominent text that has the word, times its rarity on the site."""
    counts = frequencies(body)
    bonuses: dict[str, float] = {}
    for text, bonus in placed:
        for word in dict.fromkeys(_ascii_tokens(text)) if text.isascii() else frequencies(text):
            bonuses[word] = bonuses.get(word, 0) + bonus
    prominent = [_DAMPED[counts.pop(word, 0)] + bonus for word, bonus in bonuses.items()]
    found = [*bonuses, *counts]
    weights = list(map(mul, prominent + [_DAMPED[count] for count in counts.values()], rarities(found)))
    heaviest = map(found.__getitem__, sorted(range(len(found)), key=weights.__getitem__, reverse=True))
    meaningful = filterfalse(str.isdigit, filterfalse(_stop_words(language).__contains__, heaviest))
    return tuple(islice((word for word in meaningful if 1 < len(word) <= _LONGEST and word.strip("_")), WEIGHTY_WORDS))


@cache
def _stop_words(language: str | None) -> frozenset[str]:
    """English is always among them, since pages in every language quote it."""
    if language is None:
        return STOP_WORDS["en"].union(*(STOP_WORDS[code] for code in ("de", "fr", "es", "ru")))
    return STOP_WORDS["en"] | STOP_WORDS.get(language, frozenset())


def _whole_words(part: str) -> str:
    return part.partition(" ")[2].rpartition(" ")[0] or part


def _pieces(token: str) -> tuple[str, ...]:
    """Without a dictionary, pairs of Han characters and runs of katakana are the best guess at words."""
    token = normalize("NFC", token.replace("İ", "i")).lower()
    if token.isalpha() and max(token) < "\u3040":
        return (token,)
    words: list[str] = []
    for piece in _PIECE.finditer(token):
        if piece[1]:
            words += [run[at : at + 2] for run in _PARTICLES.split(piece[1]) for at in range(len(run) - 1)]
        else:
            words.append(piece[0])
    return tuple(words)


_cached_pieces = lru_cache(maxsize=16_384)(_pieces)


def language_of(declared: str | None, lines: Sequence[str]) -> str | None:
    """What the page declares, unless its text is plainly in another language: templates declare one for every page."""
    code = _ALIASES.get(match[1], match[1]) if (match := _TAG.match((declared or "").lower())) else None
    code = code if code and len(code) == 2 else None
    # The longest lines are the likeliest to be prose, and not code or names.
    longest = sorted(lines[:60], key=len, reverse=True)[:20]
    text = " ".join(line[: _LANGUAGE_SAMPLE // 2] for line in longest)[:_LANGUAGE_SAMPLE]
    foreign = "" if text.isascii() else " ".join(_OTHER_SCRIPT.findall(text))
    if len(foreign) > len(text) * (0.5 if code == "en" else 0.25):
        return code if code not in (None, "en") else _language_of_script(foreign)
    words = tokens(text)
    if code:
        return code if _share(code, words) > _PROSE_SHARE * 2 / 3 else _overruled(code, lines) or code
    if sum(map(_ONLY_ENGLISH.__contains__, words)) > max(1, len(words) / 8):
        return "en"
    voted, detected = _vote(words), _detect(text)
    # Lists of names and code fool the detector, so it needs some of its language's function words.
    if detected and (
        detected == voted or _votes(detected, words) >= 3 or (detected not in STOP_WORDS and not text.isascii())
    ):
        return detected
    return voted


def _language_of_script(text: str) -> str | None:
    if len(_KANA.findall(text)) > len(text) / 10:
        return "ja"
    if _RUSSIAN_LETTER.search(text) and not _NOT_RUSSIAN_LETTER.search(text):
        return "ru"
    return _detect(text) or _vote(tokens(text))


def _overruled(declared: str, lines: Sequence[str]) -> str | None:
    """The language that the detector finds, if the whole text has its function words and not the declared one's."""
    text = sample(" ".join([line for line in lines[:200] if len(line) > 30]))
    words = tokens(text)
    if len(words) < _FEWEST_TO_OVERRULE or _share(declared, words) > _PROSE_SHARE:
        return None
    voted = _vote(words)
    if not voted or _share(voted, words) < max(_PROSE_SHARE, 2 * _share(declared, words)):
        return None
    # A language with no list here may be close to one that has, as Galician is to Spanish.
    if (declared not in STOP_WORDS and voted != "en") or len("".join(_OTHER_SCRIPT.findall(text))) > len(text) / 50:
        return None
    return voted if _detect(text) == voted else None


def _share(language: str, words: list[str]) -> float:
    return sum(map(STOP_WORDS.get(language, frozenset()).__contains__, words)) / max(1, len(words))


def _detect(text: str) -> str | None:
    return _DETECTED.get(detect_language(text, _CONFIDENT).language or "")


def _vote(words: list[str]) -> str | None:
    (best, language), (second, _) = sorted(((_votes(code, words), code) for code in STOP_WORDS), reverse=True)[:2]
    return language if best >= 2 and best >= 1.5 * second else None


def _votes(language: str, words: list[str]) -> int:
    return len(STOP_WORDS.get(language, frozenset()).intersection(words))
