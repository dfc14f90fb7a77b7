"""Invisible characters inside a word, and the Persian and Arabic forms of one letter."""

import pytest

from tests.search.library import page

PAIRS = [
    ("Auf\u200clage", "auflage", "de"),
    ("Schiff\u200dfahrt", "schifffahrt", "de"),
    ("micro\u200bbiology", "microbiology", "en"),
    ("geology", "geo\u200clo\u200bgy", "en"),
    ("می\u200cخواهم", "میخواهم", "fa"),
    ("کتابخانه", "كتابخانه", "fa"),
    ("شيمي", "شیمی", "fa"),
    ("الكيمياء", "الکیمیاء", "ar"),
    ("क्\u200dषमा", "क्षमा", "hi"),
]


@pytest.fixture(scope="module")
def library(new_library):
    fill = "lorem\u200cipsum dolor " * 300
    return new_library(
        *(page(typed, f"{fill}{written} {fill}", title=written, language=code) for written, typed, code in PAIRS)
    )


@pytest.mark.parametrize(("written", "typed"), [pair[:2] for pair in PAIRS])
@pytest.mark.parametrize("form", ["{}", '"{}"', "{}*", "{}* NEAR dolor", "dolor FOLLOWED BY {}* FOLLOWED BY dolor"])
def test_the_plain_word_finds_and_marks_it(library, written, typed, form):
    (result,) = library.search(form.format(typed)).results
    shown = written.replace("\u200b", "")
    assert shown in [result.snippet[start:end] for start, end in result.highlights]
    assert (result.title, result.title_highlights) == (shown, [(0, len(shown))])
