from datetime import UTC, datetime

import pytest

from engine.query.tree import QueryError
from tests.search.library import SITE, page

SPELLINGS = [f"pre{a}{b}" for a in "abcdefghijklmnopqrst" for b in "abcdefghijklmnopqrst"]


@pytest.fixture(scope="module")
def library(new_library):
    return new_library(
        page("wolf", "Wolf spiders hunt at night.", title="Hunting", headings=("Burrows", "Diet"), author="Ada Byron"),
        page("orb", "The orb weaver is a spider that waits in its web.", first_heading="Weavers", summary="Silk facts"),
        page(
            "crab", "Crabs hunt by day.", alt_text=("a sandy beach",), meta_keywords=("crustacean",), anchors=("shore",)
        ),
        page("menu", "Nothing here.", boilerplate="Imprint and contacts"),
        page("hamlet", "To be, or not to be, that is the question"),
        page("shuffled", "Not to question is to be that or be the other"),
        page("cpp", "C++ has std::vector."),
        page("csharp", "C# plays mp3 files."),
        page("c", "Plain C code."),
        page("join", "Call os.path.join() and set max_wal_size in __init__."),
        page("prose", "Join the path of the os. The max wal size is set in init."),
        page("bird", "A turkey gobbles."),
        page("country", "Ankara lies in Turkey."),
        page("cafe", "Un cafe\u0301 tre\u0300s chaud pour l’élève et ses chevaux", language="fr", title="Les journaux"),
        page("de", "Die Häuser der Kin\u00adder an der Straße", language="de", title="Alte Bücher"),
        page("es", "Las canciones populares", language="es"),
        page("it", "I gatti dormono", language="it"),
        page("ru", "Новые книги о ёлках", language="ru"),
        page("el", "Ο ΔΡΌΜΟΣ", language="el"),
        page("ja", "東京大学でパッケージを管理する", language="ja"),
        page("ja2", "京都の大学と東の空", language="ja"),
        page("zh", "安装软件包", language="zh"),
        page("ko", "서버 설정을 변경합니다", language="ko"),
        page("ar", "قرأت الكِتَاب في المكتبة", language="ar"),
        page("he", 'שָׁלוֹם והספר של צה"ל', language="he"),
        page("many", " ".join(SPELLINGS) + " omega " + "filler " * 20 + " ".join(f"z{n}" for n in range(1100))),
        page("https://docs.other.net/guide/caf%C3%A9-menu.pdf", "A report", content_type="application/pdf"),
        page(
            "https://other.net:8443/news",
            "A report",
            links=(SITE + "wolf", "https://www.uni.edu/x"),
            modified_at=datetime(2024, 3, 15, tzinfo=UTC),
            duplicates=("https://other.net:8443/latest",),
        ),
    )


PDF, NEWS = "https://docs.other.net/guide/caf%C3%A9-menu.pdf", "https://other.net:8443/news"
CASES = {
    "spider": "wolf orb",
    "SPIDERS hunting": "wolf",
    "burrow byron night": "wolf",
    "spider AND hunt": "wolf",
    "crab OR weaver": "crab orb",
    "crab or weaver": "",
    "spider NOT wolf": "orb",
    "spider BUT NOT wolf": "orb",
    "+spider -wolf": "orb",
    "(wolf OR crab) hunt -day": "wolf",
    "hunt wolf OR orb": "wolf",
    "hunt AND wolf OR orb": "wolf orb",
    "weav*": "orb",
    '"wolf spiders"': "wolf",
    '"wolf spider"': "",
    "“wolf spiders”": "wolf",
    '"wolf spiders': "wolf",
    "wolf) (spiders": "wolf",
    "spider's web": "orb",
    '"to be or not to be"': "hamlet",
    "night NEAR/2 spider": "wolf",
    "night NEAR/1 spider": "",
    "spider FOLLOWED BY night": "wolf",
    "night FOLLOWED BY spider": "",
    "be NEAR/0 or": "hamlet shuffled",
    "hunt NEAR hunt": "",
    '"orb weaver" NEAR/4 wait* FOLLOWED BY (net OR web)': "orb",
    "burrows NEAR/1000 diet": "",
    "pre* FOLLOWED BY/0 omega": "many",
    "prea* FOLLOWED BY/0 omega": "",
    "title:hunt": "wolf",
    "title:(hunt OR crab)^2": "wolf",
    "title:spider": "",
    "heading:diet": "wolf",
    "firstheading:weaver": "orb",
    "summary:silk": "orb",
    "text:(hunt NEAR day)": "crab",
    "keywords:crustaceans": "crab",
    'author:"Ada Byron"': "wolf",
    "alt:beach": "crab",
    "anchor:shore": "crab",
    "hunt -title:hunt": "crab",
    "contact": "menu",
    "text:imprint": "",
    "url:café-menu": PDF,
    "url:guide/caf*": PDF,
    f"link:{SITE}wolf": NEWS,
    "link:example.org/orb": "",
    "link:uni.edu": NEWS,
    "site:other.net": f"{PDF} {NEWS}",
    "site:ther.net": "",
    "host:other.net": NEWS,
    "site:other.net:8443": NEWS,
    "site:https://docs.other.net/guide/": PDF,
    "report -site:docs.other.net": NEWS,
    "type:PDF": PDF,
    "report type:html": NEWS,
    "lang:(de OR es-MX)": "de es",
    "after:2024-03-15": NEWS,
    "report before:2024-03-16": NEWS,
    "report before:2024-03-15": "",
    "after:2025": "",
    f"{SITE}wolf#diet": "wolf",
    "https://other.net:8443/latest": NEWS,
    "C++": "cpp",
    "c#": "csharp",
    "C": "c",
    "mp3": "csharp",
    "std::vector": "cpp",
    "os.path.join": "join",
    "os.path.join()": "join",
    "os.path.j*": "join",
    "max_wal_size": "join",
    "max_wal": "join",
    "max_w*": "join",
    "__init__": "join",
    "wal": "join prose",
    "Turkey": "bird country",
    '"CAFÉ TRES"': "cafe",
    "eleve": "cafe",
    "cheval": "cafe",
    "title:journal": "cafe",
    "text:journal": "",
    "title:cheval": "",
    "Haus Kind strasse": "de",
    "Haus NEAR/1 Kind": "de",
    '"die" FOLLOWED BY/0 Haus': "de",
    "title:(alt NEAR Buch)": "de",
    "text:(alt NEAR Buch)": "",
    "canción": "es",
    "gatto": "it",
    "книга елка": "ru",
    "δρομος": "el",
    "東京": "ja",
    "大学": "ja ja2",
    "空": "ja2",
    "ﾊﾟｯｹｰｼﾞ": "ja",
    "東京 NEAR/3 パッケージ": "ja",
    "软件": "zh",
    "설정": "ko",
    "كتاب": "ar",
    "שלום ספר": "he",
    'צה"ל': "he",
}


@pytest.mark.parametrize(("query", "expected"), CASES.items())
def test_query_matches_exactly_these_pages(library, query, expected):
    assert library.matches(query) == set(expected.split())


def test_any_word_may_match_but_filters_and_exclusions_hold(library):
    assert library.matches("the crab weaver", match="any") == {"crab", "orb"}
    assert library.matches("crab spider NOT wolf", match="any") == {"crab", "orb"}
    assert library.matches("+hunt weaver", match="any") == {"wolf", "crab"}
    assert library.matches("report crab site:example.org", match="any") == {"crab"}


def test_partial_matches_are_shown_and_said_only_for_plain_words(library):
    found = library.search("wolf spider zebra -crab")
    assert found.partial
    assert "partial" in found.notes[0].message
    assert library.ranked("wolf spider zebra") == ["wolf", "orb"]
    assert library.ranked("如何安装软件") == ["zh"]
    assert library.search("wolf AND zebra").total == 0
    assert library.search('wolf spider "no such phrase"').total == 0


def test_a_capitalised_word_can_match_only_that_case(library):
    assert library.matches("Turkey", match_case=True) == {"country"}
    assert library.matches("turkey", match_case=True) == {"bird", "country"}
    assert library.matches("Turk*", match_case=True) == {"country"}
    assert library.matches("turkey -Turkey", match_case=True) == {"bird"}
    assert library.matches("Turkey NEAR gobbles", match_case=True) == set()


def test_only_a_not_lists_the_other_pages_with_a_note(library):
    found = library.search("NOT spider", n=100)
    assert found.total == library.search("spider OR NOT spider").total - 2
    assert "leave out" in found.notes[0].message


@pytest.mark.parametrize(
    ("query", "position", "says"),
    [
        ("a after:yesterday", 8, "date"),
        ("a before:2024-02-30", 9, "date"),
        ("lang:french", 5, "language code"),
        ("omega NEAR z*", 11, "Add a letter"),
        ("a.b* " * 11, 50, "10 prefixes"),
        ("title:a NEAR text:b", 8, "one field"),
        ("a NEAR b NEAR c NEAR d NEAR e NEAR f NEAR g", 37, "fewer words"),
    ],
)
def test_a_query_that_cannot_run_points_at_the_spot(library, query, position, says):
    with pytest.raises(QueryError, match=says) as raised:
        library.search(query)
    assert raised.value.position == position


def test_a_very_long_question_is_cut_with_a_note(library):
    found = library.search("weaver " + " ".join(f"q{n}" for n in range(400)), match="any")
    assert found.results[0].url == SITE + "orb"
    assert "left out" in found.notes[-1].message


@pytest.mark.parametrize("match", ["all", "any"])
def test_a_pasted_paragraph_is_ranked_by_all_of_its_words(new_library, match):
    library = new_library(page("start", "quotation"), page("both", "quotation ant"), page("other", "text"))
    found = library.search("quotation " + " ".join(f"the q{n}" for n in range(200)) + " ant", match=match)
    assert [result.url for result in found.results] == [SITE + "both", SITE + "start"]
    assert found.partial == (match == "all")
    assert "longest words" in found.notes[-1].message


def test_a_chain_may_pass_over_a_repeated_word(new_library):
    german = page("de", "alte Häuser Häuser Kinder", title="rote Bücher Bücher Bäume", language="de")
    many = page("many", "start prea preb end " + " ".join(f"pre{n}" for n in range(300)))
    library = new_library(page("two", "ant bee bee cow"), page("three", "ant bee bee bee cow"), german, many)
    assert library.matches("ant FOLLOWED BY bee FOLLOWED BY/0 cow") == {"two", "three"}
    assert library.matches("ant FOLLOWED BY/1 bee FOLLOWED BY/1 cow") == {"two", "three"}
    assert library.matches("ant FOLLOWED BY/0 bee FOLLOWED BY/1 cow") == {"two"}
    assert library.matches("ant NEAR bee NEAR/0 cow", linked="include") == {"two", "three"}
    in_text, in_title = "alt NEAR Haus FOLLOWED BY/0 Kind", "rot NEAR Buch FOLLOWED BY/0 Baum"
    for query in (in_text, in_title, f"text:({in_text})", f"title:({in_title})", '"alte" NEAR Haus NEAR/0 Kind'):
        assert library.matches(query) == {"de"}, query
    for query in (f"title:({in_text})", f"text:({in_title})", f"summary:({in_title})"):
        assert library.matches(query) == set(), query

    assert library.matches("start FOLLOWED BY pre* FOLLOWED BY/0 end") == {"many"}
    large = library.search("start NEAR pre* NEAR end")
    assert (large.total, "chain is large" in large.notes[0].message) == (1, True)


def test_a_language_new_to_the_index_is_stemmed_at_once(new_library):
    library = new_library(page("a", "first"))
    service = library.service
    assert library.matches("Haus") == set()
    library.add(page("de", "Häuser", language="de")).service = service
    assert library.matches("Haus") == {"de"}


def test_curl_searches_the_right_fields(library):
    for query, total in {"hunting": 2, "beaches": 1, "Haus": 1, "title:hunting": 1, "body:crabs": 1}.items():
        assert library.cluster.request("GET", f"/{library.cluster.index}/_count?q={query}")["count"] == total
