from pathlib import Path

import pytest

from benchmarks.source_catalogue import FormSite, Habits
from pipelines.extractors.forms import search_forms
from tests.support.commands import crawl, recrawl
from tests.support.sites import Reply, page, prose


def opt_in(site, probes):
    Path("pardosa.toml").write_text(f'[[site]]\nseeds = "{site.url}"\nprobes = {probes}')


def test_from_opt_in_to_result_and_through_a_change_an_addition_and_a_deletion(serve, indexed):
    records = [(f"Paper {prose(number, 3)}", f"the {prose(number)}") for number in range(60)]
    catalogue, site = FormSite(records, Habits(pages=True)), serve({})
    site.otherwise = lambda request: catalogue.answer(request.path) or Reply(status=410)
    last = catalogue.records.pop(59)
    crawl(site.url)
    assert catalogue.probes == 0

    opt_in(site, 15)
    crawl()
    assert indexed(site).keys() == {"/", *(f"/record/{number}" for number in range(59))}
    assert catalogue.probes == 15
    assert not any("pardosa" in path for path in site.requested)

    catalogue.records |= {0: (records[0][0], "the platypus"), 59: last}
    del catalogue.records[1]
    recrawl()
    documents = indexed(site)
    assert documents.keys() == {"/", *(f"/record/{number}" for number in range(60) if number != 1)}
    assert "platypus" in documents["/record/0"]["body"]
    assert catalogue.probes <= 30

    opt_in(site, 0)
    catalogue.probes = 0
    recrawl()
    assert catalogue.probes == 0


def test_results_without_pages_of_their_own_are_indexed_if_they_bring_new_text(serve, indexed):
    options = "".join(f"<option>{name}" for name in ("", "maps", "atlases", "globes"))
    site = serve({"/": page("home") + f'<form action="/list"><select name="kind">{options}</select></form>'})
    for name, topic in {"maps": "maps", "atlases": "maps", "globes": "globes"}.items():
        site.pages[f"/list?kind={name}"] = page("Results", text=f"{prose(topic)}<p>{prose(topic + '2')}")
    opt_in(site, 20)
    crawl()
    assert indexed(site).keys() == {"/", "/list?kind=maps", "/list?kind=globes"}


def forms(markup):
    return search_forms("http://example.org/a/", markup.encode(), "text/html")


@pytest.mark.parametrize(
    "markup",
    [
        '<form method="POST" action="search"><input name="q"></form>',
        '<form action="search"><input name="q"><button formmethod="post">Go</button></form>',
        '<form action="search"><input name="q"><input type="password" name="p"></form>',
        '<form action="//other.example/search"><input name="q"></form>',
        '<form action="cart/add"><select name="q"><option>1<option>2</select></form>',
        '<form><input name="q"><input type="hidden" name="action" value="deleteItem"></form>',
        '<form><input name="q"><input type="hidden" name="csrf_token" value="1"></form>',
        '<form><input name="q"><button>Subscribe</button></form>',
        '<form action="search"><input name="q"><textarea name="t"></textarea></form>',
        '<form action="list"><select name="do"><option>show<option>remove</select></form>',
        '<form action="switch"><input name="level"><button>Apply</button></form>',
    ],
)
def test_only_forms_that_search_are_ever_submitted(markup):
    assert forms(markup) == []


def test_a_form_is_filled_as_a_browser_would_with_the_largest_page():
    (form,) = forms(
        '<form action="find?lost=1"><input name="author"><input name="query" value="Type here">'
        '<input type="hidden" name="db" value="books"><input type="checkbox" name="exact">'
        '<select name="per_page"><option>10<option>50</select><select name="sort"><option>a<option>b</select>'
        '<select name="shelf"><option value="x">X<option selected>Old  maps</select><input type="reset"></form>'
    )
    assert (form.action, form.text_field, form.menus) == ("http://example.org/a/find", "query", {"shelf": ("x",)})
    assert form.defaults == {
        "author": "",
        "query": "",
        "db": "books",
        "per_page": "50",
        "sort": "a",
        "shelf": "Old maps",
    }
