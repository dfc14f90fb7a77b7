import pytest

from pipelines.extractors.fingerprints import digest
from pipelines.extractors.profile import SiteProfile
from pipelines.extractors.record import refine
from tests.extractors.pages import learnt, page, paragraphs, prose, record

STOCK = "<meta name=description content='Acme makes everything'>"


def templated(number, own=None, stamp="Served by web{0} in 0.0{0} seconds"):
    body = f"""<div><h2>Acme Corporation</h2></div><table><tr><td>Products<br>Support<br>Careers
        <td><h1>Item {number}</h1>{own or paragraphs(number)}</table>
        <div>Registered in Utopia</div><div>{stamp.format(number % 10)}</div>"""
    return page(body, f"Item {number}", STOCK)


STAMPS = [
    "Page generated in 0.0{0} seconds with {0} queries",
    "Last updated on {0} March 2026",
    "2026-01-02 10:00:0{0}",
    "Acme Corporation, all rights reserved, 10:00:0{0}",
    "You are visitor number 123{0}",
    "Rendered at Mon Jan {0} 10:00:00 2026",
]


@pytest.mark.parametrize("stamp", STAMPS)
def test_plain_template_is_learnt_and_its_clock_is_no_change(stamp):
    profile = learnt(templated(number, stamp=stamp) for number in range(1, 6))
    made = record(templated(1, stamp=stamp), profile)
    assert made.body.split("\n") == list(made.first_lines) == ["Item 1", *(prose(f"1 {n}") for n in range(3))]
    assert (made.first_heading, made.summary[:30]) == ("Item 1", prose("1 0")[:30])
    assert "Utopia" in made.boilerplate
    assert digest(record(templated(1, stamp=stamp.format(7)), profile)) == digest(made)


@pytest.mark.parametrize(
    "row", ["Price: ${0}.99", "Version 2.{0}", "Deadline: {0} March 2026", "Departs 10:0{0}", "Finish: 02:14:0{0}"]
)
def test_a_pages_own_figures_are_content(row):
    def product(number, value):
        return templated(number, f"{paragraphs(number)}<p>{row.format(value)}</p>", STAMPS[0])

    profile = learnt(product(number, number) for number in range(1, 10))
    assert row.format(1) in record(product(1, 1), profile).body
    assert digest(record(product(1, 1), profile)) != digest(record(product(1, 2), profile))


def test_rows_and_headings_that_most_pages_share_stay_in_the_body():
    def product(number):
        return templated(
            number, f"{paragraphs(number)}<h2>Details</h2>{paragraphs(-number)}<p>Colour: red<p>$5", STAMPS[0]
        )

    body = record(product(1), learnt(map(product, range(1, 10)))).body
    assert {"Details", "Colour: red", "$5"} <= set(body.split("\n"))


def test_copies_do_not_teach_that_their_content_is_template():
    copies = [templated(1, f"{paragraphs(1)}<p>Copy {number}</p>", STAMPS[0]) for number in range(30)]
    profile = learnt([*copies, *(templated(number, stamp=STAMPS[0]) for number in range(2, 6))])
    assert prose("1 1") in record(copies[0], profile).body


def test_each_language_of_a_site_has_its_own_template():
    def translated(number):
        return page(f"{paragraphs(number)}<div>{prose(f'footer {number % 4}')}</div>", f"Page {number}")

    assert prose("footer 1") not in record(translated(1), learnt(map(translated, range(48)))).body


@pytest.mark.parametrize("paragraph_count", [2, 30])
def test_refining_gives_the_record_that_a_later_crawl_would_build(paragraph_count):
    site = [templated(number, paragraphs(number, paragraph_count), STAMPS[1]) for number in range(1, 9)]
    profile = SiteProfile.load(learnt(site).dump())
    refined, built = refine(record(site[0]), profile), record(site[0], profile)
    assert (refined.body, refined.summary, refined.first_lines) == (built.body, built.summary, built.first_lines)
    assert digest(refined) == digest(built) != digest(record(site[0]))


def test_refining_restores_what_was_too_hastily_called_template():
    site = [page(f"<p>{prose('news') if n < 3 else ''}</p>{paragraphs(n)}", f"Page {n}") for n in range(12)]
    early = record(site[0], learnt(site[:3]))
    assert prose("news") not in early.body
    assert refine(early, learnt(site)) == record(site[0], learnt(site))


def framed(menu="Fees", aside="Ask for Ada", footer="Room 4", clock="Friday 1 May 2026 10:41", year=2026):
    links = "".join(f"<li><a href=/{name}>{name}</a>" for name in ("Home", "News", menu))
    return page(f"""<header>{clock}<ul>{links}</ul></header><nav>{menu}</nav><div class=sidebar><ul>{links}</ul></div>
        <main>{paragraphs(1)}</main><aside>{aside}</aside><footer><p>{footer}<p>© {year} Acme</footer>""")


@pytest.mark.parametrize(
    ("change", "counts"),
    [
        ({"aside": "Ask for Bo"}, True),
        ({"aside": "Ask for Ada<p><a href=/bo>Bo</a>"}, True),
        ({"footer": "Room 5"}, True),
        ({"footer": "Room 4<p>担当、山田。"}, True),
        ({"menu": "Grants"}, False),
        ({"clock": "Saturday 2 May 2026 08:00"}, False),
        ({"year": 2027}, False),
    ],
)
def test_an_aside_is_part_of_the_page_but_a_menu_or_a_clock_is_not(change, counts):
    before, after = record(framed()), record(framed(**change))
    assert before.body == after.body
    assert (digest(before) != digest(after)) == counts
    assert refine(after, SiteProfile()) == after


def test_a_heading_that_many_pages_link_to_is_not_template():
    name = "The life and habits of the wolf spider, from the egg sac to the burrow"
    site = [page(f"<h1>Page {n}</h1>{paragraphs(n)}<p><a href=/w>{name}</a>", f"Page {n}") for n in range(9)]
    assert record(page(f"<h1>{name}</h1>{paragraphs(9)}", name), learnt(site)).first_heading == name


def test_a_page_of_nothing_but_template_keeps_its_body():
    profile = learnt(templated(number) for number in range(6))
    assert record(page("<div>Registered in Utopia</div>"), profile).body == "Registered in Utopia"


def test_the_profile_stays_small_and_still_learns():
    profile = learnt(templated(number, paragraphs(number, 50), STAMPS[0]) for number in range(300))
    assert profile.pages == 300
    assert len(profile.dump()) < 100_000
    assert "Utopia" not in record(templated(1, stamp=STAMPS[0]), profile).body
