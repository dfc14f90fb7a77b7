from benchmarks.source_servers import Gophernicus
from tests.support.commands import crawl, recrawl
from tests.support.sites import page, prose


def test_from_seed_to_result_and_through_a_change_and_a_deletion(launch, indexed, found):
    server = launch(Gophernicus())
    server.write("robots.txt", "User-agent: *\nDisallow: /hole/private\n")
    server.write("outside.txt", prose("outside"))
    menu = ["!The burrow", "Welcome, <b>digger</b>", "0Field notes\tnotes.txt", "1More\tmore/", "7Search\t/hole/find"]
    menu += ["0Outside\t/outside.txt", "0Private\tprivate.txt", "hThe web\tURL:http://example.org/"]
    server.write("hole/gophermap", "\n".join(menu) + "\n")
    server.write("hole/notes.txt", f"Notes\n{prose('notes')} wombat\n.profile and café\n")
    server.write("hole/private.txt", prose("private"))
    server.write("hole/more/old text.txt", f"Old\n{prose('old')}\n")
    server.write("hole/more/page.html", page("A page"))
    server.write("hole/more/deeper/last.txt", f"Last\n{prose('last')}\n")
    for name in "ab":  # So that the deletion is not of most of the site, which would be held.
        server.write(f"hole/more/{name}.txt", f"{name}\n{prose(name)}\n")
    crawl(f"{server.origin}/1/hole")
    kept = {"/1/hole", "/0/hole/notes.txt", "/1/hole/more/", "/0/hole/more/a.txt", "/0/hole/more/b.txt"}
    doomed = {"/0/hole/more/old%23040text.txt", "/h/hole/more/page.html"}
    doomed |= {"/1/hole/more/deeper/", "/0/hole/more/deeper/last.txt"}
    documents = indexed(server)
    assert documents.keys() == kept | doomed
    assert documents["/1/hole"]["title"] == "The burrow"
    assert "<b>digger</b>" in documents["/1/hole"]["body"]
    assert "http://example.org/" in documents["/1/hole"]["links"]
    assert documents["/0/hole/notes.txt"]["body"].endswith("\n.profile and café")
    assert found("wombat") == [f"{server.origin}/0/hole/notes.txt"]

    server.write("hole/notes.txt", f"Notes\n{prose('notes')} platypus\n")
    for name in ("old text.txt", "page.html", "deeper/last.txt"):
        (server.root / "hole/more" / name).unlink()
    (server.root / "hole/more/deeper").rmdir()
    recrawl()
    assert "Error" not in indexed(server)["/0/hole/more/old%23040text.txt"]["body"]
    recrawl()
    assert indexed(server).keys() == kept
    assert found("platypus") == [f"{server.origin}/0/hole/notes.txt"]
