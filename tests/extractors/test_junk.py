import pytest

from pipelines.extractors.fingerprints import are_near_duplicates, sketch, text_digest
from pipelines.extractors.walls import notice_in
from tests.extractors.pages import learnt, page, paragraphs, prose, read, record

ARTICLE = f"<h1>Spiders</h1>{paragraphs(1, 6)}"
KEYWORDS = "cheap flights hotels casino poker loans insurance pills watches replica mortgage bonus free best deals buy"
NAMES = [
    "Abbott",
    "Bianchi",
    "Chen",
    "Dimitrov",
    "Eriksen",
    "Farah",
    "Gupta",
    "Haddad",
    "Ito",
    "Jones",
    "Kim",
    "Lopez",
    "Meyer",
    "Novak",
    "Okafor",
    "Patel",
]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]
SUBJECTS = ["Maths", "English", "Science", "History", "Maths", "Music", "English", "Games", "Science", "Art"]


@pytest.mark.parametrize(
    "copy",
    [
        page(f"<nav><a href=/>Another menu</a></nav>{ARTICLE}", "Spiders"),
        page(f"<p>Print this page</p>{ARTICLE}", "Spiders (print view)"),
        page(f"<div>Home | Shop | About us</div>{ARTICLE}", "Spiders - Mirror"),
        page(f"{ARTICLE}<p>Last updated 3 May 2026</p>", "Spiders"),
    ],
)
def test_copies_are_near_duplicates(copy):
    original, other = record(page(ARTICLE, "Spiders")), record(copy)
    assert set(sketch(original)) & set(sketch(other))
    assert are_near_duplicates(original, other)
    assert are_near_duplicates(other, original)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Colour: red", "Colour: blue"),
        ("$10", "$12"),
        ("Back in stock", "Sold out"),
        ("Released 3 May 2026", "Released 4 May 2026"),
        ("Red | Large | Cotton", "Blue | Large | Cotton"),
        ("Version 1.2, updated 3 May 2026", "Version 1.3, updated 3 May 2026"),
        (f"{prose(5)} It is safe.", f"{prose(5)} It is not safe."),
        ("", "Deprecated"),
        ("<img src=a alt=Cat>", "<img src=b alt=Dog>"),
    ],
)
def test_pages_that_differ_in_substance_are_never_merged(one, other):
    a, b = (record(page(f"{ARTICLE}<p>{text}</p>")) for text in (one, other))
    assert not are_near_duplicates(a, b)
    assert text_digest(a) != text_digest(b)


def test_exact_duplicates_need_the_same_title_and_enough_text_but_not_the_same_profile():
    site = [page(f"{paragraphs(number)}<div>{prose('footer')}</div>", f"Page {number}") for number in range(6)]
    assert text_digest(record(site[0])) == text_digest(record(site[0], learnt(site))) is not None
    assert text_digest(record(page(ARTICLE, "One"))) != text_digest(record(page(ARTICLE, "Two")))
    assert not are_near_duplicates(record(page(ARTICLE, "Shirt - Red")), record(page(ARTICLE, "Shirt - Blue")))
    assert text_digest(record(page("Hello"))) is None
    assert sketch(record(page("Hello"))) == ()


@pytest.mark.parametrize(
    ("html", "reason"),
    [
        (page(f"{ARTICLE}<p>{'cheap flights to paris ' * 40}"), "stuffed keywords"),
        (page(f"{ARTICLE}<p>{(KEYWORDS + ' ') * 12}"), "stuffed keywords"),
        (page(f"{ARTICLE}<p>{'Best Casino Bonus 2026 ' * 40}"), "stuffed keywords"),
        (page("<p>" + ", ".join(f"Cheap Flights {name}" for name in NAMES * 2)), "stuffed keywords"),
        (page(f"<p>Hello<p style='color:#fff'>{KEYWORDS.title()}"), "hidden text"),
        (page(f"<p>Hello<p style='left:-9999px'><a href=//x.example>{KEYWORDS.title()}</a>"), "hidden text"),
        (page("<p>buy cheap flights</p>" * 60), "stuffed keywords"),
        (page(f"{ARTICLE}<div style='display: none'>{(KEYWORDS + ' ') * 3}</div>"), "hidden text"),
        (page(f"<p>Hello<p><font color=white>{KEYWORDS}</font>"), "hidden text"),
        (page(f"<p>Hello<p class=x>{KEYWORDS}", head="<style>.x { left: -9999px }</style>"), "hidden text"),
        (page(f"<script>window.location = 'http://example.com/'</script>{ARTICLE}"), "doorway page"),
        (page("".join(f"<p><a href=/buy>Plumber in town{n}</a>" for n in range(20))), "doorway page"),
    ],
)
def test_spam_is_named(html, reason):
    assert reason in record(html).spam


@pytest.mark.parametrize(
    "body",
    [
        "".join(f"<dt>Spider {n}<dd>A spider of the spider family {n}" for n in range(80)),
        "<p>" + ", ".join(f"<a href=/{n}>spider{n}</a>" for n in range(200)),
        f"<p>Tabs</p><div id=tab2 style='display:none'>{KEYWORDS} {prose(1)}</div>",
        f"<p>Hello</p><span class=sr-only style='left:-9999px'>{KEYWORDS}</span>",
        f"<div style='background:navy'><p style='color:white'>{KEYWORDS}</div>",
        f"<pre>{'0.0, 1.5, 0.0, ' * 200}</pre><table>{'<tr><td>Yes<td>No' * 99}</table>",
        "<p>" + "; ".join(f"{day} {hour}:00 lecture theatre" for day in DAYS for hour in range(9, 17)),
        "<p>" + " ".join(f"{day} {' '.join(SUBJECTS[at:] + SUBJECTS[:at:2])}" for at, day in enumerate(DAYS * 2)),
        "".join(f"<div>{day}</div>{'<div>Private study period</div>' * 7}" for day in DAYS),
        "".join(f"<p><a href=/book>Book swimming {day} {hour}:00</a>" for day in DAYS for hour in (9, 12, 18)),
        "<p>" + ", ".join(f"Wexcombe United {at % 4} {NAMES[at % 5]} Town {at % 3}" for at in range(30)),
        f"<p>Staff</p><button>Show all</button><div style='display:none'>{', '.join(NAMES).lower()}</div>",
        f"<p>Staff</p><div hidden style='display:none'>{', '.join(NAMES)}</div>",
        f"<p>Chart<p style='position:absolute;left:-9999px;width:1px;height:1px'>{KEYWORDS}",
        f"<p>Chart<p style='left:-9999px'>{' '.join(f'{word} {len(word)}0' for word in KEYWORDS.split())}",
        "<p>Kartta<p style='left:-9999px'>Kartta näyttää kampuksen rakennukset. Kirjasto sijaitsee pääportin vieressä."
        " Ruokala löytyy kirjaston takaa. Pysäköintialue jää urheiluhallin pohjoispuolelle.",
        "<script>location.replace('/new')</script><p>This page has moved.",
    ],
)
def test_honest_pages_are_not_spam(body):
    assert record(page(body)).spam == ()


@pytest.mark.parametrize(
    ("title", "body", "wall"),
    [
        ("404 Not Found", "<p>Nothing here.", "missing"),
        ("Acme", "<h1>Oops! That page can’t be found.</h1>", "missing"),
        ("Page not found - Acme", "<p>Sorry, we could not find that page. Try a search, or go back home.", "missing"),
        ("Seite nicht gefunden | Acme", "", "missing"),
        ("Acme", "<h1>ページが見つかりません</h1>", "missing"),
        ("Sign in - Acme", "<form><input type=password></form>", "login"),
        ("Acme", "<p>Please log in to continue.<input type=password>", "login"),
        ("Acme", "<form>Username <input name=u> Password <input type=password></form>", "login"),
        ("Just a moment...", "<p>Checking your browser", "blocked"),
        ("Acme", "<h1>We are down for maintenance</h1>", "blocked"),
    ],
)
def test_a_notice_that_says_nothing_else_is_a_wall(title, body, wall):
    assert notice_in(read(page(body, title))) == (wall, True)


@pytest.mark.parametrize(
    ("title", "body"),
    [
        ("404 Not Found", paragraphs(1, 9)),
        ("404 Not Found", "<p>This status code means that the server has no such page."),
        ("Fixing page not found errors", "<p>Check the link."),
        ("Login", "<p>Staff get their account from the library desk."),
        ("Opening hours", "<p>Nine to five.<aside><h2>Log in</h2><input type=password></aside>"),
        ("Opening hours", f"<h1>Opening hours</h1><p>{prose(1)}<div><h2>Log in</h2><input type=password></div>"),
        ("Forbidden", "<h1>Forbidden</h1><p>By Ann Lee. Available."),
        ("Forbidden: a novel", ""),
        ("Printer error: Access denied", "<p>Sign in again, and try again later."),
        ("Gym", "<p>Closed for maintenance."),
        ("Room 404", "<h1>Room 404</h1><p>404"),
        ("Sommerfest", "<h1>Sommerfest</h1><p>Anmeldung erforderlich."),
    ],
)
def test_words_alone_make_no_wall_of_a_page_with_something_to_say(title, body):
    notice = notice_in(read(page(body, title)))
    assert not notice or not notice.is_bare
