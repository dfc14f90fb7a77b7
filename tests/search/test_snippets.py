import pytest

from engine.query.parser import parse
from engine.query.tree import wanted_terms
from engine.search.snippets import LENGTH, Marker

FILL = "Lorem ipsum dolor sit amet consectetur. " * 50


@pytest.mark.parametrize(
    ("query", "text", "language", "marked"),
    [
        ("the running", "The dog runs, not a rung or a runway", "en", ["runs"]),
        ("study", "Many studies", "en", ["studies"]),
        ('"to be" -dog', "To be a dog, be it to win", "en", ["To be"]),
        ("conn*", "a connection", "en", ["connection"]),
        ("cafe", "Un CAFÉ", "fr", ["CAFÉ"]),
        ("élève", "un eleve", "fr", ["eleve"]),
        ("Haus", "Die Häuser", "de", ["Häuser"]),
        ("книга", "Новые книги", "ru", ["книги"]),
        ("istanbul", "İİİİ İstanbul", "tr", ["İstanbul"]),
        ("東京大学", "東の東京大学で", "ja", ["東京大学"]),
        ("max_wal_size", "The size of max_wal_size", "en", ["max_wal_size"]),
        ("C++", "C or C++", "en", ["C++"]),
        ("script", "<script>&amp;", None, ["script"]),
    ],
)
def test_the_passage_is_found_deep_in_a_page_and_its_words_are_marked(query, text, language, marked):
    marker = Marker(wanted_terms(parse(query).tree))
    snippet = marker.passage(f"{FILL}{text} {FILL}", language)
    assert text in snippet
    assert len(snippet) <= LENGTH + 4
    assert [snippet[start:end] for start, end in marker.marks(snippet, language)] == marked


def test_the_passage_with_the_most_words_wins():
    marker = Marker(wanted_terms(parse("wolf spider").tree))
    assert marker.passage(f"A wolf. {FILL}\nA spider. {FILL}\nSpiders like a wolf.", "en") == "Spiders like a wolf."
    assert marker.passage(FILL, "en") is None
