"""Small real files of each format, written to their specifications."""

import struct
import zlib
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import pypdf

OPEN_XML = "http://schemas.openxmlformats.org"
RELATIONS = f"{OPEN_XML}/officeDocument/2006/relationships"
DUBLIN_CORE = 'xmlns:dc="http://purl.org/dc/elements/1.1/"'


def raw_pdf(streams, info="", annotations="", objects=(), catalog=""):
    """One page for each stream. `objects` are numbered from 4, and the first is the XObject /X."""
    first = 4 + len(objects)
    kids = " ".join(f"{first + 2 * number} 0 R" for number in range(len(streams)))
    font = "/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>>>"
    resources = f"/Resources<<{font}{'/XObject<</X 4 0 R>>' if objects else ''}>>"
    tree = f"<</Type/Pages/Kids[{kids}]/Count {len(streams)}/MediaBox[0 0 612 792]{resources}>>"
    parts = [f"<</Type/Catalog/Pages 2 0 R{catalog}>>", tree, f"<<{info}>>", *objects]
    for content in streams:
        parts += [f"<</Type/Page/Parent 2 0 R/Contents {len(parts) + 2} 0 R/Annots[{annotations}]>>", stream(content)]
    body, table = b"%PDF-1.4\n", f"xref\n0 {len(parts) + 1}\n0000000000 65535 f \n"
    for number, part in enumerate(parts, start=1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{part}\nendobj\n".encode("latin-1")
    return (
        body + f"{table}trailer<</Size {len(parts) + 1}/Root 1 0 R/Info 3 0 R>>\nstartxref\n{len(body)}\n%%EOF".encode()
    )


def stream(content, keys=""):
    packed = zlib.compress(content.encode("latin-1")).decode("latin-1")
    return f"<<{keys}/Filter/FlateDecode/Length {len(packed)}>>stream\n{packed}\nendstream"


def printed(*lines):
    """Each line is its text, or its size and text. The first stands at 700, and each next one 30 below."""
    sized = (line if isinstance(line, tuple) else (10, line) for line in lines)
    return "".join(f"BT/F {size} Tf 50 {700 - 30 * at} Td({text})Tj ET\n" for at, (size, text) in enumerate(sized))


def pdf(title, heading, text, link):
    annotation = f"<</Subtype/Link/Rect[48 637 200 650]/A<</S/URI/URI({link})>>>>"
    return raw_pdf([printed((18, heading), text, "Read on")], f"/Title({title})/Author(Field Office)", annotation)


def scanned_pdf():
    image = stream("\0", "/Subtype/Image/Width 1/Height 1/ColorSpace/DeviceGray/BitsPerComponent 8")
    return raw_pdf(["612 0 0 792 0 0 cm /X Do"], objects=[image])


def ruinous_pdf():
    """A few kilobytes that draw a form, which draws another twenty times, and so on: billions of words in all."""
    keys = "/Subtype/Form/BBox[0 0 612 792]"
    forms = [stream("/X Do " * 20, f"{keys}/Resources<</XObject<</X {5 + level} 0 R>>>>") for level in range(8)]
    return raw_pdf(["/X Do"], objects=[*forms, stream(printed("word"), keys)])


def locked(body, password):
    writer, output = pypdf.PdfWriter(clone_from=BytesIO(body)), BytesIO()
    writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(output)
    return output.getvalue()


def package(members):
    output = BytesIO()
    with ZipFile(output, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content, ZIP_STORED if name == "mimetype" else ZIP_DEFLATED)
    return output.getvalue()


def altered(body, members):
    """A package with these members added, or passed through a function."""
    with ZipFile(BytesIO(body)) as archive:
        old = {name: archive.read(name).decode() for name in archive.namelist()}
    return package(old | {name: new(old[name]) if callable(new) else new for name, new in members.items()})


def relations(**targets):
    """Each relation's id is its kind."""
    mode = {"hyperlink": ' TargetMode="External"'}
    items = "".join(
        f'<Relationship Id="{kind}" Type="{RELATIONS}/{kind}" Target="{target}"{mode.get(kind, "")}/>'
        for kind, target in targets.items()
    )
    return f'<Relationships xmlns="{OPEN_XML}/package/2006/relationships">{items}</Relationships>'


def open_xml(title, kind, members):
    main = next(iter(members))
    override = f'PartName="/{main}" ContentType="application/vnd.openxmlformats-officedocument.{kind}.main+xml"'
    stated = f"<dc:title>{title}</dc:title><dc:creator>Field Office</dc:creator>"
    common = {
        "[Content_Types].xml": f'<Types xmlns="{OPEN_XML}/package/2006/content-types"><Override {override}/></Types>',
        "_rels/.rels": relations(officeDocument=main),
        "docProps/core.xml": f"<coreProperties {DUBLIN_CORE}>{stated}</coreProperties>",
    }
    return package(common | members)


def docx(title, heading, text, link):
    spaces = f'xmlns:w="{OPEN_XML}/wordprocessingml/2006/main" xmlns:r="{RELATIONS}"'
    style = '<w:style w:type="paragraph" w:styleId="H"><w:name w:val="heading 1"/></w:style>'
    members = {
        "word/document.xml": f"""<w:document {spaces}><w:body>
            <w:p><w:pPr><w:pStyle w:val="H"/></w:pPr><w:r><w:t>{heading}</w:t></w:r></w:p>
            <w:p><w:r><w:t>{text}</w:t></w:r></w:p>
            <w:p><w:hyperlink r:id="hyperlink"><w:r><w:t>Read on</w:t></w:r></w:hyperlink></w:p>
            </w:body></w:document>""",
        "word/styles.xml": f"<w:styles {spaces}>{style}</w:styles>",
        "word/_rels/document.xml.rels": relations(hyperlink=link, styles="styles.xml"),
    }
    return open_xml(title, "wordprocessingml.document", members)


def pptx(title, heading, text, link):
    spaces = (
        f'xmlns="{OPEN_XML}/presentationml/2006/main" xmlns:a="{OPEN_XML}/drawingml/2006/main" xmlns:r="{RELATIONS}"'
    )
    shape = "<sp><nvSpPr><nvPr>{}</nvPr></nvSpPr><txBody><a:p><a:r>{}<a:t>{}</a:t></a:r></a:p></txBody></sp>".format
    shapes = shape('<ph type="title"/>', "", heading) + shape("", "", text)
    shapes += shape("", '<a:rPr><a:hlinkClick r:id="hyperlink"/></a:rPr>', "Read on")
    members = {
        "ppt/presentation.xml": f'<presentation {spaces}><sldIdLst><sldId r:id="slide"/></sldIdLst></presentation>',
        "ppt/_rels/presentation.xml.rels": relations(slide="slides/slide1.xml"),
        "ppt/slides/slide1.xml": f"<sld {spaces}><cSld><spTree>{shapes}</spTree></cSld></sld>",
        "ppt/slides/_rels/slide1.xml.rels": relations(hyperlink=link),
    }
    return open_xml(title, "presentationml.presentation", members)


def xlsx(title, heading, text, link):
    spaces = f'xmlns="{OPEN_XML}/spreadsheetml/2006/main" xmlns:r="{RELATIONS}"'
    row = '<row r="{0}"><c r="A{0}" t="inlineStr"><is><t>{1}</t></is></c></row>'.format
    rows = row(1, heading) + row(2, text) + row(3, "Read on")
    links = '<hyperlinks><hyperlink ref="A3" r:id="hyperlink"/></hyperlinks>'
    sheet = '<sheet name="Sheet1" sheetId="1" r:id="worksheet"/>'
    members = {
        "xl/workbook.xml": f"<workbook {spaces}><sheets>{sheet}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": relations(worksheet="worksheets/sheet1.xml"),
        "xl/worksheets/sheet1.xml": f"<worksheet {spaces}><sheetData>{rows}</sheetData>{links}</worksheet>",
        "xl/worksheets/_rels/sheet1.xml.rels": relations(hyperlink=link),
    }
    return open_xml(title, "spreadsheetml.sheet", members)


def odt(title, heading, text, link):
    spaces = " ".join(
        f'xmlns:{it}="urn:oasis:names:tc:opendocument:xmlns:{it}:1.0"' for it in ("office", "text", "meta")
    )
    spaces += f' {DUBLIN_CORE} xmlns:xlink="http://www.w3.org/1999/xlink"'
    members = {
        "mimetype": "application/vnd.oasis.opendocument.text",
        "content.xml": f"""<office:document-content {spaces}><office:body><office:text>
            <text:h text:outline-level="1">{heading}</text:h><text:p>{text}</text:p>
            <text:p><text:a xlink:href="{link}">Read on</text:a></text:p>
            </office:text></office:body></office:document-content>""",
        "meta.xml": f"""<office:document-meta {spaces}><office:meta><dc:title>{title}</dc:title>
            <meta:initial-creator>Field Office</meta:initial-creator><dc:creator>Last Editor</dc:creator>
            </office:meta></office:document-meta>""",
    }
    return package(members)


def epub(title, heading, text, link):
    members = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": """<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container"><rootfiles>
            <rootfile full-path="book.opf" media-type="application/oebps-package+xml"/></rootfiles></container>""",
        "book.opf": f"""<package xmlns="http://www.idpf.org/2007/opf" {DUBLIN_CORE}>
            <metadata><dc:title>{title}</dc:title><dc:creator>Field Office</dc:creator></metadata>
            <manifest><item id="one" href="one.xhtml" media-type="application/xhtml+xml"/></manifest>
            <spine><itemref idref="one"/></spine></package>""",
        "one.xhtml": f"""<html xmlns="http://www.w3.org/1999/xhtml"><body><h1>{heading}</h1><p>{text}</p>
            <p><a href="{link}">Read on</a> <a href="plate.png">plate</a></p></body></html>""",
    }
    return package(members)


def rtf(title, heading, text, link):
    return (
        rf"{{\rtf1\ansi\ansicpg1251{{\stylesheet{{\s1\outlinelevel0 heading 1;}}}}"
        rf"{{\info{{\title {title}}}{{\author Field Office}}}}\pard\s1\outlinelevel0 {heading}\par\pard {text}\par"
        rf'{{\field{{\*\fldinst HYPERLINK "{link}"}}{{\fldrslt Read on}}}}\par}}'
    ).encode()


def compound(streams):
    """An OLE file. Each stream is padded to 4,096 bytes, below which it would belong in the mini stream."""
    end, free = 0xFFFFFFFE, 0xFFFFFFFF
    entry = struct.Struct("<64sHBBIII36xIQ")
    entries = entry.pack("Root Entry".encode("utf-16-le"), 22, 5, 1, free, free, 1, end, 0)
    chain, content = [0xFFFFFFFD, end], b""
    for number, (name, data) in enumerate(streams.items(), start=1):
        right = number + 1 if number < len(streams) else free
        entries += entry.pack(name.encode("utf-16-le"), 2 * len(name) + 2, 2, 1, free, right, free, len(chain), 4096)
        chain += [*range(len(chain) + 1, len(chain) + 8), end]
        content += data.ljust(4096, b"\0")
    header = struct.pack(
        "<8s16x5H10x9I", bytes.fromhex("d0cf11e0a1b11ae1"), 62, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, end, 0, end, 0, 0
    )
    table = struct.pack(f"<{len(chain)}I", *chain)
    return header.ljust(512, b"\xff") + table.ljust(512, b"\xff") + entries.ljust(512, b"\0") + content


def doc_97(text, header):
    """Only what leads to its header: the lengths of its parts, and a table of one piece."""
    word = bytearray(1024) + (text + header).encode("utf-16-le")
    struct.pack_into("<HH", word, 0, 0xA5EC, 193)
    struct.pack_into("<H28xH", word, 32, 14, 22)
    struct.pack_into("<3I", word, 0x4C, len(text), 0, len(header))
    struct.pack_into("<H", word, 0x98, 93)
    struct.pack_into("<II", word, 0x1A2, 0, 21)
    pieces = struct.pack("<BI2IHIH", 2, 16, 0, len(text + header), 0, 1024, 0)
    return compound({"0Table": pieces, "WordDocument": bytes(word)})


def doc(title, heading, text, link, flags=0):
    """As Word 95 wrote it."""
    run = f'{heading}\r{text}\r\x13HYPERLINK "{link}"\x14Read on\x15\r'.encode("cp1252")
    word = struct.pack("<HH6xH12xII", 0xA5DC, 104, flags, 768, 768 + len(run)).ljust(768, b"\0") + run
    values = [struct.pack("<II200s", 30, len(value) + 1, value.encode()) for value in (title, "Field Office")]
    section = struct.pack("<6I", 24 + 2 * 208, 2, 2, 24, 4, 24 + 208) + b"".join(values)
    summary = struct.pack("<H22xI16sI", 0xFFFE, 1, bytes.fromhex("e0859ff2f94f6810ab9108002b27b3d9"), 48) + section
    return compound({"WordDocument": word, "\x05SummaryInformation": summary})


FORMATS = {maker.__name__: maker for maker in (pdf, docx, doc, odt, rtf, pptx, xlsx, epub)}
