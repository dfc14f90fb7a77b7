import gzip

import pytest

from benchmarks.source_servers import Sn
from pipelines.extractors import mail
from pipelines.extractors.content import UnreadableError
from tests.support.commands import crawl, pardosa, recrawl, why
from tests.support.sites import Reply, page, prose


def message(name, text="", headers="", subject=None):
    return (
        f"From: =?utf-8?q?Ren=C3=A9e?= Roe <rr@example.org>\nSubject: {subject or name}\n"
        f"Message-ID: <{name}@example.org>\nDate: Tue, 03 Mar 1998 10:00:00 +0100\n{headers}\n{prose(name)} {text}\n"
    ).encode()


def mbox(*messages):
    return b"".join(b"From rr at example.org  Tue Mar  3 10:00:00 1998\n" + each + b"\n" for each in messages)


def archive(*messages):
    return Reply(gzip.compress(mbox(*messages), mtime=0), headers={"Content-Type": "application/gzip"})


def test_a_newsgroup_from_seed_to_result_and_through_a_new_article_and_a_cancel(launch, indexed, found):
    server = launch(Sn())
    shy = message("shy", headers="X-No-Archive: yes\n")
    server.post("sci.bio", [message("first", "wombat\n.signature"), message("denied", subject="Access denied"), shy])
    server.post("sci.other", [message("other")])
    crawl(f"{server.origin}/sci.bio")
    before = indexed(server)
    assert before.keys() == {"/sci.bio/10", "/sci.bio/11"}
    first = before["/sci.bio/10"]
    assert (first["title"], first["author"], first["modified_at"][:16]) == ("first", "Renée Roe", "1998-03-03T09:00")
    assert first["body"].endswith("wombat\n.signature")
    assert found("wombat") == [f"{server.origin}/sci.bio/10"]
    assert why(f"{server.origin}/sci.bio/12")["detail"] == "X-No-Archive"
    assert server.connections == 1

    server.post("sci.bio", [message("later", "platypus")])
    server.cancel("sci.bio", 11)
    recrawl()
    assert indexed(server).keys() == {"/sci.bio/10", "/sci.bio/13"}
    assert why(f"{server.origin}/sci.bio")["detail"] == "lists 1 URLs"
    assert why(f"{server.origin}/sci.bio/10")["detail"] == "the same Message-ID"

    crawl(f"news://127.0.0.1:{server.port}/sci.*")
    assert "/sci.other/10" in indexed(server)


def test_an_archive_from_link_to_result_and_through_a_change_and_a_deletion(serve, indexed, found):
    shy = b"Subject: shy\nMessage-ID: <shy@example.org>\n\nX-No-Archive: Yes\nprivate thoughts\n"
    site = serve({"/": page("lists", "/march.txt.gz")})
    site.pages["/march.txt.gz"] = archive(message("a", "wombat"), message("b"), message("c"), shy)
    crawl(site.url)
    a, b, c, d = (f"/march.txt.gz?message={name}@example.org" for name in "abcd")
    before = indexed(site)
    assert before.keys() == {"/", a, b, c}
    assert found("wombat") == [site.origin + a]
    assert why(site.origin + a)["found_on"] == f"{site.origin}/march.txt.gz"

    site.pages["/march.txt.gz"] = archive(message("a", "platypus"), message("c"), message("d"))
    recrawl()
    after = indexed(site)
    assert after.keys() == {"/", a, c, d}
    assert "platypus" in after[a]["body"]
    assert after[c]["fetched_at"] == before[c]["fetched_at"]
    assert set(site.requested) == {"/", "/march.txt.gz"}

    pardosa("remove", site.origin + c)
    assert indexed(site).keys() == {"/", a, d}
    pardosa("remove", f"{site.origin}/march.txt.gz")
    assert indexed(site).keys() == {"/"}


def test_an_archive_outlasts_outages_and_a_lost_index_and_its_mass_removal_is_held(serve, indexed, cluster):
    whole = archive(*(message(f"m{number}") for number in range(20)))
    site = serve({"/list.gz": whole})
    crawl(f"{site.url}list.gz")
    for fault in (page("Back on Monday"), Reply(whole.body[:-300], headers=whole.headers)):
        site.pages["/list.gz"] = fault
        recrawl()
        assert len(indexed(site)) == 20
    cluster.request("POST", f"/{cluster.index}/_delete_by_query?refresh=true", {"query": {"match_all": {}}})
    crawl()
    assert len(indexed(site)) == 20
    site.pages["/list.gz"] = Reply(status=410)
    assert "Held: 20 pages" in "".join((lambda done: done.stdout + done.stderr)(recrawl()))
    assert len(indexed(site)) == 20
    pardosa("confirm", site.authority)
    assert not indexed(site)


def read(raw):
    return mail.read_message("http://example.org/list", raw).content


def test_mime_is_decoded_and_attachments_give_only_their_names():
    content = read(
        b"Subject: =?koi8-r?b?8NLJ18XU?= and\n =?iso-8859-1?q?caf=E9?=\nFrom: jo at example.org (Jo M\xc3\xbcller)\n"
        b'Content-Type: multipart/mixed; boundary="x"\n\n--x\nContent-Type: multipart/alternative; boundary="y"\n\n'
        b"--y\nContent-Type: text/html\n\n<p>rich</p>\n--y\nContent-Type: text/plain; charset=iso-8859-1\n"
        b"Content-Transfer-Encoding: quoted-printable\n\n> quoted\nna=EFve=\n ly\n--y--\n"
        b'--x\nContent-Type: image/png; name="chart.png"\nContent-Transfer-Encoding: base64\n\naGlkZGVu\n--x--\n'
    )
    assert (content.title, content.author) == ("Привет and café", "Jo Müller")
    assert (content.lines, content.furniture) == (("naïve ly", "chart.png"), ("quoted",))


@pytest.mark.parametrize(
    "headers",
    [
        b"Content-Type: text/plain; charset=no-such-thing",
        b"Content-Type: text/plain; charset*=\xff'x'%ff",
        b"Content-Type: multipart/mixed",
        b"Subject: =?utf-8?b?!!!A?= \\u12 \xff",
        b"Subject: =?rot13?q?x?=\nDate: 31 Feb 99999",
        b"Archive: n\xf6\nFrom: (((\xe9",
    ],
)
def test_a_damaged_header_does_not_cost_the_text(headers):
    content = read(headers + b"\n\nthe text\n")
    assert content.lines == ("the text",)
    assert f"{content.title}{content.author}".encode()


@pytest.mark.parametrize(
    "saved", [bytes, gzip.compress, lambda it: it.replace(b"\n", b"\r\n"), b"\xef\xbb\xbf".__add__]
)
def test_archives_split_only_at_separators(saved):
    body = saved(mbox(b"Subject: a\n\nFrom here at 10:30 on\nwe go\n>From there\n", b"Subject: b\n\nlast\n"))
    assert mail.is_mbox(body)
    assert [read(raw).lines for raw in mail.split_mbox(body)] == [
        ("From here at 10:30 on", "we go", "From there"),
        ("last",),
    ]


def test_every_member_of_a_gzip_file_is_read_and_a_cut_one_is_refused():
    body = gzip.compress(mbox(message("a"))) + gzip.compress(mbox(message("b")))
    assert len(list(mail.split_mbox(body))) == 2
    with pytest.raises(UnreadableError):
        list(mail.split_mbox(body[:-20]))
