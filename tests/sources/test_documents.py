import io
import os
import time
import zipfile

import pytest
from PIL import Image
from reportlab.lib.utils import ImageReader

from tests.support.documents import pdf
from wf_resources.errors import ItemError
from wf_resources.sources import SOURCES
from wf_resources.sources.documents.pictures import render_pages
from wf_resources.sources.files import parsers

USUAL = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def image(kind, *colours, size=(40, 20), mode="RGB", **options):
    first, *others = (Image.new(mode, size, colour) for colour in colours)
    first.save(data := io.BytesIO(), kind, **options, **({"save_all": True, "append_images": others} if others else {}))
    return data.getvalue()


def word(body, main="word/document.xml", space=USUAL, **parts):
    def links(targets):
        lines = (f'<Relationship Type="x/{kind.rstrip("12")}" Target="{target}"/>' for kind, target in targets.items())
        return f"<Relationships>{''.join(lines)}</Relationships>"

    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("_rels/.rels", links({"officeDocument": f"/{main}"}))
        archive.writestr(main.replace("/", "/_rels/") + ".rels", links({kind: f"{kind}.xml" for kind in parts}))
        archive.writestr(main, f'<document xmlns="{space}"><body>{body}</body></document>')
        for kind, content in parts.items():
            archive.writestr(f"word/{kind}.xml", f'<part xmlns="{space}">{content}</part>')
    return data.getvalue()


def p(text, more="", properties=""):
    return f"<p><pPr>{properties}</pPr><r><t>{text}</t>{more}</r></p>"


def test_each_page_of_each_file_is_a_row(read):
    read.put("in/a.pdf", pdf("One", ""))
    read.put("in/b.TIF", image("TIFF", "red", "blue"))
    read.put("in/c.docx", word(p("First", '<br type="page"/>') + p("", "<lastRenderedPageBreak/><t>Second</t>")))
    read.put("in/d.txt", "Plain")
    read.put("in/e.pdf", "<html>Sign in")
    read.put("in/.gitkeep", "")
    rows = read(path="in", pages=True)
    assert [tuple(row.values()) for row in rows] == [
        *[("in/a.pdf", 1, "One"), ("in/a.pdf", 2, ""), ("in/b.TIF", 1, ""), ("in/b.TIF", 2, "")],
        *[("in/c.docx", 1, "First"), ("in/c.docx", 2, "Second"), ("in/d.txt", 1, "Plain")],
        ("in/e.pdf", "in/e.pdf: it is no pdf file. Get it again, or set `format` to what it is."),
    ]
    assert read.warnings == ["in/.gitkeep: it is empty, so it has no pages."]
    assert read(path="in/a.pdf", pages=True) == rows[:2]
    assert SOURCES["path"].columns({"path": "in/a.pdf", "pages": True}, read.root) == list(rows[0])


def test_a_forms_values_stand_beside_their_labels(read):
    def form(canvas):
        canvas.drawString(50, 700, "Amount:")
        canvas.drawString(80, 600, "Urgent")
        canvas.drawString(50, 500, "Land:")
        canvas.acroForm.choice(name="f3", value="de", options=[("Germany", "de")], x=150, y=495, height=20)
        canvas.acroForm.checkbox(name="f2", checked=True, x=50, y=595)
        canvas.acroForm.textfield(name="f1", value="4250", x=150, y=695, height=20)
        canvas.acroForm.textfield(name="unused", x=150, y=300)
        canvas.textAnnotation("Paid late", Rect=(50, 100, 70, 120))

    lines = [" ".join(line.split()) for line in read.file("a.pdf", pdf(form)).splitlines() if line]
    assert lines == ["Amount: [f1: 4250]", "[f2: ☒] Urgent", "Land: [f3: Germany]", "[Note: Paid late]"]


def test_a_scan_with_a_printed_line_is_mentioned(read):
    def scan(canvas):
        canvas.drawImage(ImageReader(io.BytesIO(image("PNG", "grey"))), 0, 0, 590, 800)
        canvas.drawString(50, 20, "Scanned on Monday")

    assert read.file("a.pdf", pdf(scan)) == "Scanned on Monday\n[Page 1 is mostly a picture, whose text is not read.]"
    assert "page 1 is mostly a picture" in read.said


def picture(path, page=1):
    [(kind, data)] = render_pages(path, page)
    assert [(kind, data)] == render_pages(path, page)
    opened = Image.open(io.BytesIO(data))
    assert kind == opened.get_format_mimetype()
    return opened


def test_a_page_is_drawn_the_same_each_time(read):
    path = read.put("a.pdf", pdf("", lambda canvas: canvas.circle(300, 400, 200, fill=1)))
    assert [picture(path, page).getpixel((700, 1000)) for page in (1, 2)] == [(255, 255, 255), (0, 0, 0)]
    assert max(picture(path).size) == 2000
    assert picture(read.put("a.tif", image("TIFF", "red", "blue")), 2).getpixel((0, 0)) == (0, 0, 255)
    with pytest.raises(ItemError, match="it has no page 3"):
        render_pages(path, 3)
    with pytest.raises(ItemError, match="only a PDF or an image"):
        render_pages(read.put("a.docx", word("")), 1)


def test_a_photo_is_upright_opaque_and_small_enough(read):
    (turned := Image.Exif())[0x0112] = 6
    assert picture(read.put("a.jpg", image("JPEG", "red", size=(4000, 100), exif=turned))).size == (50, 2000)
    assert picture(read.put("a.png", image("PNG", (0, 0, 0, 0), mode="RGBA"))).getpixel((0, 0)) == (255, 255, 255)


BOX = f"<txbxContent>{p('Boxed')}</txbxContent>"
CELLS = f"<tc>{p('Bolt') + p('M4')}</tc><sdt><sdtContent><tc>{p('')}</tc></sdtContent></sdt><tc>{p('4')}</tc>"


@pytest.mark.parametrize(
    "body, text",
    [
        (p("One", "<tab/><t>two</t>", '<tabs><tab pos="1"/></tabs>') + p("Three"), "One\ttwo\nThree"),
        (f"<tbl><tr>{CELLS}</tr><tr><trPr><del/></trPr>{CELLS}</tr></tbl>", "Bolt M4\t\t4"),
        (p("", f"<AlternateContent><Choice>{BOX}</Choice><Fallback>{BOX}</Fallback></AlternateContent>"), "Boxed"),
        ("<p><moveFrom><t>a</t></moveFrom><del><delText>b</delText></del><moveTo><t>a</t></moveTo></p>", "a"),
        (p("INV", "<noBreakHyphen/><t>7</t>"), "INV-7"),
        (p("Paid", "<ffData><checkBox><default val='0'/><checked/></checkBox></ffData>"), "Paid☒"),
        (p("", "<ddList><result val='1'/><listEntry val='no'/><listEntry val='yes'/></ddList>"), "yes"),
        (p("", "<f><num><t>1</t></num><den><t>2</t></den></f>"), "(1)/(2)"),
        (p("un", "<lastRenderedPageBreak/><t>broken</t>"), "unbroken"),
    ],
)
def test_what_a_reader_of_a_word_file_sees_comes_once(read, body, text):
    assert read.file("a.docx", word(body)) == text
    assert not read.warnings


def test_headers_and_notes_are_read_whatever_the_parts_are_called(read):
    notes = f'<footnote id="0">{p("rule")}</footnote><footnote id="7">{p("Void in May")}</footnote>'
    parts = {"header1": p("No. 12"), "header2": p("No. 12"), "footer": p("IBAN"), "footnotes": notes}
    strict = "http://purl.oclc.org/ooxml/wordprocessingml/main"
    content = word(p("Prices", '<footnoteReference id="7"/>'), "word/document2.xml", strict, **parts)
    assert read.file("a.docx", content) == "No. 12\n\nPrices[^1]\n\n[^1]: Void in May\n\nIBAN"


def test_clauses_keep_their_numbers(read):
    levels = "".join(
        f'<lvl ilvl="{depth}"><start val="1"/><numFmt val="{style}"/><lvlText val="{text}"/></lvl>'
        for depth, (style, text) in enumerate([("upperRoman", "%1."), ("lowerLetter", "%1(%2)")])
    )
    numbering = f'<abstractNum abstractNumId="0">{levels}</abstractNum><num numId="1"><abstractNumId val="0"/></num>'
    body = "".join(p("x", "", f'<numPr><ilvl val="{depth}"/><numId val="1"/></numPr>') for depth in (0, 1, 1, 0, 1))
    assert read.file("a.docx", word(body, numbering=numbering)) == "I. x\nI(a) x\nI(b) x\nII. x\nII(a) x"


def test_what_is_not_read_of_a_word_file_is_named(read):
    read.file("a.docx", word(p("See", "<blip/>") + "<altChunk/>"))
    assert "its embedded files are not read" in read.said and "its pictures are not read" in read.said


def crash(path):
    os.abort()


def hang(path):
    time.sleep(100)


@pytest.mark.parametrize("parser, message", [(crash, "crashed its parser"), (hang, "was stopped after")])
def test_a_parser_that_crashes_or_hangs_fails_that_file_alone(read, monkeypatch, parser, message):
    path = read.put("a.pdf", pdf("One"))
    with monkeypatch.context() as patch, pytest.raises(ItemError, match=message):
        patch.setattr(parsers, "PATIENCE_S", 0.5)
        parsers.isolated(parser, path)
    assert read(path="a.pdf") == "One"
