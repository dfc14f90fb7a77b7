import calendar
import random
from datetime import date, timedelta

import pytest

from engine.links import farms
from engine.schedule.actions import changes_state
from engine.schedule.scope import Scope, Seed
from engine.schedule.traps import TrapWatch
from engine.schedule.waste import NOTHING_NEW, WasteWatch
from tests.support.sites import prose

SITE = "http://example.org"
DAYS = [date(2020, 1, 1) + timedelta(days) for days in range(200)]


def read_until_cut_off(text_of):
    watch = TrapWatch()
    for depth, day in enumerate(DAYS):
        if watch.exhausted(url := f"{SITE}/days/{day}"):
            return depth
        watch.observe(url, depth, text_of(day), [f"{SITE}/days/{day + timedelta(1)}"])
    return len(DAYS)


def test_dated_pages_that_differ_only_in_small_numbers_are_all_read():
    chance = random.Random(1)
    assert read_until_cut_off(lambda day: f"Readings for {day:%d %B %Y}\nRain {chance.randrange(9)} mm") == len(DAYS)


@pytest.mark.parametrize(
    "text_of",
    [
        lambda day: f"Events on {day}. Nothing is on. Call extension 45",
        lambda day: f"{day:%d %b}, week {day:%W}. Nothing is on. Next: {day + timedelta(7):%b %d}",
        lambda day: f"Nothing is on {calendar.TextCalendar().formatmonth(2020, day.toordinal() % 12 + 1)}",
    ],
)
def test_an_empty_calendar_is_still_cut_off(text_of):
    watch = TrapWatch()
    watch.observe(f"{SITE}/?m=1", 0, " ".join([*calendar.month_name, *calendar.month_abbr]), [])
    fertile = [watch.observe(f"{SITE}/days/{day}", 1, text_of(day), []) for day in DAYS]
    assert not any(fertile[1:])


def asked(watch, paths, wasted, links=lambda path: []):
    """The paths that are requested, if `wasted` says what each gives."""
    requests = []
    for path in paths:
        if not watch.verdict(SITE + path) or watch.is_sampled(SITE + path):
            watch.observe(SITE + path, wasted(path), [SITE + it for it in links(path)], is_page=not wasted(path))
            requests.append(path)
    return requests


@pytest.mark.parametrize(
    "form", ["/w?title={}&action=edit", "/w?title={}&oldid=7", "/{}?do=edit", "/{}/?replytocom=5", "/Backlinks/{}"]
)
def test_a_kind_that_keeps_giving_no_page_is_only_sampled(form):
    paths = [form.format(name) for name in prose("names", 300).split()]
    assert 10 < len(asked(WasteWatch(), paths, lambda _: "noindex")) < 35


def test_one_action_of_a_script_does_not_condemn_another():
    watch = WasteWatch()
    asked(watch, [f"/x?action=profile&id={n}" for n in range(50)], lambda _: "noindex")
    assert "/x?action=profile&id=*" in watch.verdict(f"{SITE}/x?action=profile&id=99")
    assert not watch.verdict(f"{SITE}/x?action=article&id=1")


def test_a_sample_that_gives_a_page_reopens_its_kind():
    watch = WasteWatch()
    asked(watch, [f"/item?id={n}" for n in range(20, 32)], lambda _: "noindex")
    assert watch.observe(f"{SITE}/item?id=9", None, [], is_page=True)
    assert not watch.verdict(f"{SITE}/item?id=10")


def test_a_text_that_comes_again_is_new_only_with_a_new_word_beside_it():
    watch = WasteWatch()
    asides = ["Ann Lee", "Bo Chen", "Printed on 3.5.2020", "Printed on 4.5.2020"]
    assert [watch.is_new("Lecturer", aside) for aside in asides] == [True, True, True, False]


def test_lists_that_lead_on_and_copies_in_a_folder_are_no_waste():
    tags, paging = [f"/tag/t{n}/" for n in range(30)], [f"/?paged={n}" for n in range(30)]
    assert asked(WasteWatch(), tags, lambda _: "noindex", lambda path: [f"/post{path}"]) == tags
    assert asked(WasteWatch(), paging, lambda _: "noindex", lambda path: [f"/?paged={int(path[8:]) + 1}"]) == paging
    assert asked(WasteWatch(), tags, lambda _: NOTHING_NEW) == tags


@pytest.mark.parametrize(
    "path",
    [
        "/index.php?title=Special:UserLogout&returnto=Main",
        "/index.php?title=Pay&action=watch",
        "/index.php/Special:MovePage/Pay",
        "/doku.php?id=a&do=subscribe",
        "/wp-admin/post.php?post=3&_wpnonce=1f3a",
        "/accounts/logout/",
        "/users/sign_out",
        "/posts/5/delete/",
        "/pages/removepage.action?pageId=4",
    ],
)
def test_links_that_change_something_are_known(path):
    assert changes_state(SITE + path)


@pytest.mark.parametrize(
    "path",
    [
        "/wiki/Watch",
        "/help/delete/",
        "/blogout/",
        "/?action=view&id=3",
        "/?mode=marketing",
        "/Help:Editing",
        "/sign-out-sheet",
    ],
)
def test_pages_about_such_things_are_not(path):
    assert not changes_state(SITE + path)


def test_only_a_pattern_that_names_the_action_lets_it_be_asked_for():
    scope = Scope([Seed(f"{SITE}/", needs_login=True, honest=("/", "/watch?v="))])
    assert scope.action_refusal(f"{SITE}/logout")
    assert not scope.action_refusal(f"{SITE}/watch?v=1")
    assert not Scope([Seed(f"{SITE}/")]).action_refusal(f"{SITE}/logout")


def test_a_clique_is_a_farm_only_if_it_says_nothing_or_serves_spam():
    group = set(range(20))
    links = {page: group - {page} | {99} for page in group}
    assert farms.cliques(links, ()) == [group]
    assert farms.cliques(links, group) == []
    assert farms.serves_spam(group, links, {99})
    assert not farms.serves_spam(group, links, {3})
    assert farms.says_nothing([f"Cheap loans {page}\n{prose('stock')}" for page in group])
    assert not farms.says_nothing([f"{prose(page, 2)}\n{prose('stock')}" for page in group])
