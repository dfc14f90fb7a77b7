import gzip
import subprocess
import sys

import pytest

from pipelines.extractors import documents, walls
from pipelines.extractors.content import UnreadableError
from pipelines.extractors.formats import extract, is_wanted
from pipelines.model import Link
from tests.documents import makers
from tests.documents.makers import FORMATS, printed, raw_pdf

TEXT = "Wolf spiders hunt on foot and carry their young."
NEXT = "https://example.org/next"


def read(body, header="application/octet-stream", name="survey-2024.bin"):
    return extract(f"https://example.org/files/{name}", body, header)


def sample(kind, title="Annual survey"):
    return FORMATS[kind](title, "Habits", TEXT, NEXT)


@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_gives_its_title_author_text_headings_and_links(kind):
    content = read(sample(kind))
    assert content.content_type == documents.OFFICE.get(kind, "application/pdf")
    assert (content.title, content.author) == ("Annual survey", "Field Office")
    assert content.lines[-3:-1] == ("Habits", TEXT)
    assert "HYPERLINK" not in " ".join(content.lines)
    assert content.headings[-1:] == (() if kind in ("doc", "xlsx") else ("Habits",))
    assert content.links == (() if kind == "doc" else (Link(NEXT, "" if kind == "xlsx" else "Read on"),))


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("header", ["", "text/html", "image/png", "application/zip", "application/pdf"])
def test_the_bytes_decide_the_format(kind, header):
    assert is_wanted(header, sample(kind)[:64])
    assert read(sample(kind), header) == read(sample(kind))


@pytest.mark.parametrize("wrap", [gzip.compress, b"\xef\xbb\xbf\n\n".__add__, b"<br><b>Warning</b>: x.php\n".__add__])
@pytest.mark.parametrize("header", ["application/pdf", "text/html"])
def test_a_pdf_is_found_behind_what_servers_put_before_it(wrap, header):
    assert TEXT in read(wrap(sample("pdf")), header).lines


def test_what_only_has_a_documents_label_is_read_as_what_it_is():
    assert read(b"<html><title>Minutes</title><p>Agreed", "application/msword").content_type == "text/html"
    assert read(b"name,legs\nspider,8", "application/vnd.ms-excel").content_type == "text/plain"
    archive = makers.package({"src/main.c": "int main;"})
    assert not is_wanted("application/zip", archive)


JUNK = ["Microsoft Word - x.doc", "final v2.DOCX", "thesis.dvi", "Untitled-1", "Document1", "PowerPoint Presentation"]
JUNK += [
    "Slide 1",
    "C:/tmp/a.pdf",
    "SKM_C224e2401",
    "Präsentation1",
    "-",
    "",
    "survey-2024",
    "[Type the document title]",
]


@pytest.mark.parametrize("kind", ["pdf", "docx"])
@pytest.mark.parametrize("title", JUNK)
def test_a_junk_title_gives_way_to_a_real_one(kind, title):
    assert read(sample(kind, title)).title == "Habits"


@pytest.mark.parametrize("title", ["1984", "Writing a robots.txt", "Microsoft Word for beginners", "Untitled works"])
def test_a_real_title_stays(title):
    assert read(sample("docx", title)).title == title


def test_with_no_title_at_all_the_file_name_serves():
    assert read(raw_pdf([printed("12 34 56")]), name="tide%20tables.pdf").title == "tide tables.pdf"


def test_an_rtf_title_is_in_the_files_code_page():
    assert read(sample("rtf", r"\'cf\'e0\'f3\'ea\'e8")).title == "Пауки"


def test_a_pdf_gets_back_its_title_paragraphs_and_whole_words():
    def sheet(number, *lines):
        return printed("Journal of Spiders", *lines, f"Page {number}")

    filler = ["One line.", "Another line.", "A third line."]
    content = read(
        raw_pdf(
            [
                sheet(1, (20, "The habits of"), (20, "wolf spiders"), "They are noc-", "turnal, and they hunt"),
                sheet(2, "on foot.", (14, "Young"), *filler),
                sheet(3, *filler),
            ]
        )
    )
    assert content.title == "The habits of wolf spiders"
    assert content.headings == ("The habits of wolf spiders", "Young")
    assert "They are nocturnal, and they hunt on foot." in content.lines
    assert content.furniture == ("Journal of Spiders", "Page 1", "Page 2", "Page 3")


def test_a_pdf_keeps_its_page_breaks():
    content = read(raw_pdf([printed("One.", "Two."), "", printed("Three runs"), printed("on.", "Four.")]))
    places = [(section.anchor, content.lines[section.line]) for section in content.sections]
    assert places == [("page=1", "One."), ("page=3", "Three runs on."), ("page=4", "Four.")]


@pytest.mark.parametrize(
    ("lines", "text", "other"),
    [
        (["A well-", "known fact."], "A wellknown fact.", ("well-known",)),
        (["A well-", "known fact is well-known."], "A well-known fact is well-known.", ()),
        (["A spi-", "der is a spider."], "A spider is a spider.", ()),
        (["An Anglo-", "Saxon state-of-", "the-art."], "An Anglo-Saxon state-of-the-art.", ()),
    ],
)
def test_a_hyphen_at_the_end_of_a_line_hides_no_word(lines, text, other):
    content = read(raw_pdf([printed(*lines)]))
    assert (content.lines, content.alt_text) == ((text,), other)


def test_an_accent_printed_over_a_letter_joins_it():
    shown = r"[(M)-110(\250)443(uller, caf)-110(\264)443(e, gar)-80(\270)413(con, it\264s `so`)]TJ"
    assert read(raw_pdf([f"BT/F 10 Tf 50 700 Td{shown} ET"])).lines == ("Müller, café, garçon, it´s `so`",)


def test_what_was_typed_into_a_form_is_indexed_unless_it_is_a_password():
    field = "<</Subtype/Widget/FT/Tx/Rect[50 50 200 70]/T({0})/V({0})/Ff {1}>>".format
    fields = [field("Okafor", 0), field("hunter2", 1 << 13)]
    form = raw_pdf([printed("Surname:")], "", "4 0 R 5 0 R", fields, "/AcroForm<</Fields[4 0 R 5 0 R]>>")
    assert read(form).lines == ("Surname:", "Okafor")


@pytest.mark.parametrize("info", ["/Title(R Graphics Output)", "/Title(gnuplot plot)/Creator(gnuplot 5.4)"])
def test_a_title_that_only_names_the_program_gives_way(info):
    assert read(raw_pdf([printed((18, "Rainfall"), TEXT)], info)).title == "Rainfall"


ODF_HEADER = "<s xmlns='x:y'><header><p>Form<s/>HR7</p></header></s>"
HEADED = {
    "docx": lambda: makers.altered(sample("docx"), {"word/footer1.xml": "<ftr><p><t>Form H</t><t>R7</t></p></ftr>"}),
    "odt": lambda: makers.altered(sample("odt"), {"styles.xml": ODF_HEADER}),
    "rtf": lambda: sample("rtf").replace(rb"\pard\s1", rb"{\header\pard Form HR7\par}\pard\s1"),
    "doc": lambda: makers.doc_97(f"{TEXT}\r", "Form HR7\r"),
}


@pytest.mark.parametrize("kind", HEADED)
def test_headers_and_footers_are_found(kind):
    content = read(HEADED[kind]())
    assert content.furniture == ("Form HR7",)
    assert TEXT in content.lines


def test_a_sheets_name_and_a_linked_address_are_found():
    named = makers.altered(sample("xlsx"), {"xl/workbook.xml": lambda xml: xml.replace("Sheet1", "Bursaries")})
    assert read(named).headings == ("Bursaries",)
    assert read(makers.docx("Title", "Habits", TEXT, "mailto:ada@example.org")).alt_text == ("ada@example.org",)


def test_a_pdf_that_only_forbids_editing_is_read():
    assert TEXT in read(makers.locked(sample("pdf"), "")).lines


def test_a_short_document_is_no_wall():
    assert walls.notice_in(read(makers.docx("Access denied", "Access denied", "A play.", NEXT))) is None


UNREADABLE = {
    "locked pdf": (lambda: makers.locked(sample("pdf"), "secret"), "encrypted"),
    "locked docx": (lambda: makers.compound({"EncryptionInfo": b"\4", "EncryptedPackage": b"x"}), "encrypted"),
    "locked doc": (lambda: makers.doc("a", "b", "c", NEXT, flags=0x100), "encrypted"),
    "scan": (makers.scanned_pdf, "scanned"),
    "blank": (lambda: raw_pdf([""]), "holds no text"),
    "cut pdf": (lambda: sample("pdf")[:90], "damaged"),
    "cut docx": (lambda: sample("docx")[:700], "damaged"),
    "not a pdf": (lambda: b"Error 1045", "damaged"),
    "archive": (lambda: makers.package({"a.c": "int a;"}), "unsupported type"),
}


@pytest.mark.parametrize("case", UNREADABLE)
def test_an_unreadable_file_has_its_reason(case):
    make, reason = UNREADABLE[case]
    with pytest.raises(UnreadableError, match=reason):
        read(make(), "application/pdf")


def test_a_crawl_of_pages_imports_no_reader_and_no_browser():
    code = "import sys, engine.spiders.web, pipelines.stages; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "engine.visits.parser_pool" in loaded
    assert not {"anydoc", "pypdfium2", "olefile", "playwright"} & set(loaded)
