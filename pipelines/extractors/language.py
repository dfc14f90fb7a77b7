"""A page's language, as an ISO 639-1 code."""

import re
from collections.abc import Sequence

from turbohtml.detect import LanguageDetection, detect_language

from pipelines.extractors.stop_words import STOP_WORDS
from pipelines.extractors.words import tokens

_PAIRS = """afr:af amh:am ara:ar aze:az bel:be ben:bn bul:bg cat:ca ces:cs cmn:zh cym:cy dan:da deu:de ell:el eng:en
est:et fin:fi fra:fr guj:gu heb:he hin:hi hrv:hr hun:hu hye:hy ind:id ita:it jpn:ja kan:kn kat:ka khm:km kor:ko lav:lv
lit:lt mal:ml mar:mr mkd:mk mya:my nep:ne nld:nl nob:no pan:pa pes:fa pol:pl por:pt ron:ro rus:ru sin:si slk:sk slv:sl
spa:es srp:sr swe:sv tam:ta tel:te tgl:tl tha:th tur:tr ukr:uk urd:ur vie:vi"""
_DETECTED = dict(pair.split(":") for pair in _PAIRS.split())
_ALIASES = _DETECTED | {"ger": "de", "fre": "fr", "zho": "zh", "nb": "no", "nn": "no", "iw": "he", "jp": "ja"}
_CONFIDENT = LanguageDetection(threshold=0.5, allowed=frozenset(_DETECTED))
_TAG = re.compile(r"\s*([a-z]{2,3})(?![a-z])")
_SAMPLE = 600  # Characters.
_OTHER_SCRIPT = re.compile(r"[\u0370-\u1dff\u3040-\ud7ff]+")
_RUSSIAN_LETTER, _NOT_RUSSIAN_LETTER = re.compile("[ыэё]"), re.compile("[іўәғқңөүұ]")
_KANA = re.compile(r"[\u3041-\u30fa]")
_ONLY_ENGLISH = STOP_WORDS["en"].difference(*(words for code, words in STOP_WORDS.items() if code != "en"))


def language_of(declared: str | None, lines: Sequence[str]) -> str | None:
    """What the page declares, unless that is a template's default English above text in another script."""
    code = _ALIASES.get(match[1], match[1]) if (match := _TAG.match((declared or "").lower())) else None
    if code and len(code) == 2 and code != "en":
        return code
    # The longest lines are the likeliest to be prose, and not code or names.
    text = " ".join(line[: _SAMPLE // 2] for line in sorted(lines[:60], key=len, reverse=True)[:20])[:_SAMPLE]
    foreign = "" if text.isascii() else " ".join(_OTHER_SCRIPT.findall(text))
    if len(foreign) > len(text) * (0.5 if code == "en" else 0.25):
        if len(_KANA.findall(foreign)) > len(foreign) / 10:
            return "ja"
        if _RUSSIAN_LETTER.search(foreign) and not _NOT_RUSSIAN_LETTER.search(foreign):
            return "ru"
        return _detect(foreign) or _vote(tokens(foreign))
    if code == "en":
        return code
    words = tokens(text)
    if sum(map(_ONLY_ENGLISH.__contains__, words)) > max(1, len(words) / 8):
        return "en"
    voted, detected = _vote(words), _detect(text)
    # Lists of names and code fool the detector, so it needs some of its language's function words.
    if detected and (
        detected == voted or _votes(detected, words) >= 3 or (detected not in STOP_WORDS and not text.isascii())
    ):
        return detected
    return voted


def _detect(text: str) -> str | None:
    return _DETECTED.get(detect_language(text, _CONFIDENT).language or "")


def _vote(words: list[str]) -> str | None:
    (best, language), (second, _) = sorted(((_votes(code, words), code) for code in STOP_WORDS), reverse=True)[:2]
    return language if best >= 2 and best >= 1.5 * second else None


def _votes(language: str, words: list[str]) -> int:
    return len(STOP_WORDS.get(language, frozenset()).intersection(words))
