import pytest

from engine.commands import main
from engine.config import as_environment
from tests.search.library import SITE, page

SYNONYMS = "# Ours\ncar, automobile\n\nnyc, New York City  # The city\ncolour => color\n"


@pytest.fixture(scope="module")
def pages(new_library):
    texts = {"car": "cheap car", "auto": "cheap automobiles", "nyc": "NYC taxi", "city": "A taxi in New York City"}
    return new_library(
        *(page(name, text) for name, text in texts.items()),
        page("york", "York city is not new"),
        page("us", "color"),
        page("uk", "colour"),
        page("fees", "tuition", duplicates=(SITE + "old-fees",)),
    )


@pytest.fixture
def files(pages, tmp_path):
    synonyms, pins = tmp_path / "synonyms.txt", tmp_path / "pins.txt"
    synonyms.write_text(SYNONYMS)
    pins.write_text(f"cheap cars, bargain => {SITE}old-fees, {SITE}gone example.org/auto\n")
    pages.service = pages.serve(pardosa_synonyms=str(synonyms), pardosa_pins=str(pins))
    return synonyms, pins


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("car", "car auto"),
        ("automobiles", "auto car"),
        ("cheap NEAR car", "car auto"),
        ('"car"', "car"),
        ("nyc", "nyc city"),
        ("taxi new york city", "city nyc"),
        ("colour", "us"),
        ("cheap -car", ""),
    ],
)
def test_synonyms_widen_a_query_and_the_typed_word_comes_first(pages, files, query, expected):
    assert pages.ranked(query) == expected.split()


@pytest.mark.parametrize("saved", [b"\xef\xbb\xbftuition;cost\r\n", "tuition\tcost\r\n".encode("utf-16")])
def test_an_edit_takes_effect_at_once_however_it_was_saved(pages, files, saved):
    assert pages.ranked("cost") == []
    files[0].write_bytes(saved)
    assert pages.ranked("cost") == ["fees"]


def test_pins_come_first_once_and_page_like_other_results(pages, files):
    found = pages.search("Car cheap")
    assert [(result.pinned, result.score) for result in found.results] == [(True, 1000), (True, 1000), (False, 1000)]
    assert found.total == 3
    assert [pages.ranked("cheap car", n=1, page=n) for n in (1, 2, 3, 4)] == [["fees"], ["auto"], ["car"], []]
    assert pages.ranked("bargain -tuition") == ["auto"]
    assert pages.ranked("bargain site:other.net") == []


@pytest.mark.parametrize(
    ("which", "line", "says"),
    [
        (0, "car automobile", "commas"),
        (0, "a => b => c", "one =>"),
        (0, "a, b -> c", "in place of ->"),
        (0, "café, bistro", "UTF-8"),
        (1, "fees", "=> URL"),
        (1, "a => b", "not a URL"),
    ],
)
def test_a_bad_line_is_named_once_and_the_other_lines_work(pages, files, caplog, which, line, says):
    files[which].write_bytes(f"# Rules\n{line}\n".encode("latin-1") + files[which].read_bytes())
    assert (pages.ranked("nyc"), pages.ranked("bargain")) == (["nyc", "city"], ["fees", "auto"])
    (said,) = caplog.messages
    assert f"{files[which]}, line 2: " in said
    assert says in said


def test_a_file_that_goes_missing_is_named_and_its_last_rules_hold(pages, files, caplog):
    assert pages.ranked("colour") == ["us"]
    files[0].unlink()
    assert pages.ranked("colour") == pages.ranked("colour") == ["us"]
    (said,) = caplog.messages
    assert f"Cannot read {files[0]}" in said
    files[0].write_text("")
    assert pages.ranked("colour") == ["uk"]


def test_the_command_line_names_a_bad_line_and_still_answers(pages, files, monkeypatch, capsys):
    files[0].write_text(f"car automobile\n{SYNONYMS}")
    for name, value in (as_environment(pages.config) | {"PARDOSA_SYNONYMS": str(files[0])}).items():
        monkeypatch.setenv(name, value)
    assert main(["search", "colour"]) == 0
    said = capsys.readouterr()
    assert f"{SITE}us" in said.out
    assert "line 1: put commas" in said.err
