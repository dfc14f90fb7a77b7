"""One small crawl that most of the site's tests share: a public site, and one behind a login."""

import time
from email.utils import formatdate
from html import escape

from tests.support.sites import Reply, page, prose

MARKUP = """<img src=x onerror="document.title='ran'"><script>document.title='ran'</script>"""
SECRET = "quetzalcoatlus"


def _page(title, text, *links, head="", language="en"):
    body = page(
        escape(title), *links, text=f"{escape(text)}</p><h2>On {escape(title)}</h2><p>{prose(title, 12)}", head=head
    )
    return body.replace("<title>", f'<html lang="{language}"><title>', 1)


def _dated(body, year):
    return Reply(body, headers={"Last-Modified": f"Wed, 01 Jan {year} 00:00:00 GMT"})


def public_pages():
    wolf = _page("Wolf spiders", "The wolf spider hunts on the ground and spins silk for its egg sac.", "/guide")
    pages = {
        "/wolf": _dated(wolf, 2020),
        "/wolf-copy": _dated(wolf, 2020),
        "/orb": _dated(_page("Orb weavers", "This spider makes a web of silk. No wolf could.", "/guide"), 2014),
        "/jumping": _page("Jumping spiders", f"A spider with silk. {prose('far', 30)} It has no web.", "/guide"),
        "/scorpion": Reply(
            _page("Scorpions", "A scorpion is not a spider, and has no silk.", "/missing"),
            headers={"Last-Modified": formatdate(time.time() - 86_400, usegmt=True)},
        ),
        "/guide": _page("Field guide", "How to tell the families apart."),
        "/spinnen": _page(
            "Spinnen", "Die Spinnen sind eine Ordnung, auf Englisch spider, und sie weben.", language="de"
        ),
        "/arabic": _page("العناكب", "العناكب من المفصليات التي تنسج الحرير في كل مكان spider", language="ar"),
        "/notes.txt": Reply(f"Spider notes\n\n{prose('notes')}", headers={"Content-Type": "text/plain"}),
        "/noarchive": _page("Unkept", "A harvestman, ephemeral.", head='<meta name="robots" content="noarchive">'),
        "/nosnippet": _page("Unquoted", "A harvestman, confidential.", head='<meta name="robots" content="nosnippet">'),
        "/markup?a='b'&c=d": _page(f"Tricky {MARKUP}", f"tricky {MARKUP} \x1b[31m \u202e", "javascript:alert(1)"),
    }
    pages |= {f"/moth{n}": _page(f"Moth {n}", f"A moth with {'feathered antennae' * (n % 2)} wings") for n in range(23)}
    return pages | {"/": _page("Arachnids", "Start here.", *pages), "/markup?a=%27b%27&c=d": pages["/markup?a='b'&c=d"]}


def private_pages():
    def guarded(body):
        return lambda request: body if request.headers["Authorization"] else Reply("Log in", 401)

    pages = {
        f"/{SECRET}{n}": _page(f"{SECRET} {n}", f"The {SECRET} spider budget, silk.", language="fr") for n in (1, 2)
    }
    return {path: guarded(body) for path, body in (pages | {"/": _page("Staff", SECRET, *pages)}).items()}
