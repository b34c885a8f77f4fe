"""What a document shows is kept, and what it hides is not, in each format."""

import io
import zipfile
from email.message import EmailMessage
from pathlib import Path

import openpyxl
import pptx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reportlab.pdfbase.rl_codecs import RL_Codecs

from tests.sources.test_documents import image, word
from tests.support.documents import pdf
from wf_resources.errors import ItemError
from wf_resources.sources.documents.looks import in_font
from wf_resources.sources.documents.web import html_text

PAPERS = Path(__file__).parent / "papers"
"""Documents of ours, as LibreOffice saves them."""


def r(text, look=""):
    return f"<r><rPr>{look}</rPr><t>{text}</t></r>"


def field(kind):
    return f'<r><fldChar fldCharType="{kind}"/></r>'


WHITE = '<color val="FFFFFF"/>'
STYLES = (
    f'<style styleId="Banner"><pPr><shd fill="000000"/></pPr><rPr>{WHITE}</rPr></style>'
    '<style styleId="Secret"><rPr><vanish/></rPr></style><style styleId="Child"><basedOn val="Secret"/></style>'
    '<style styleId="Gone"><rPr><strike/></rPr></style><style styleId="Ring"><basedOn val="Ring"/></style>'
)
LINK = field("begin") + '<r><instrText> HYPERLINK "https://example.org"</instrText></r>' + field("separate")


@pytest.mark.parametrize(
    "runs, text",
    [
        (r("10") + r("-", '<vertAlign val="superscript"/>') + r("5", '<vertAlign val="superscript"/>'), "10⁻⁵"),
        (r("1") + r("st", '<vertAlign val="superscript"/>') + r(" x") + r("n", '<position val="6"/>'), "1st x^(n)"),
        (r("m", '<rFonts ascii="Symbol"/>') + r("g") + '<r><sym font="Symbol" char="F0B3"/></r>', "μg≥"),
        (
            r("is ") + r("not ", "<strike/>") + r("yet ", "<dstrike/>") + r("due", '<strike val="0"/>'),
            "is ~~not yet~~ due",
        ),
        (r("a") + r("b", '<rStyle val="Child"/>') + r("c", '<rStyle val="Child"/><vanish val="0"/>'), "ac"),
        ('<pPr><pStyle val="Gone"/></pPr>' + r("a", '<rStyle val="Ring"/>') + r("b", '<rStyle val="Gone"/>'), "~~a~~b"),
        (r("a") + r("b", WHITE) + r("c", WHITE + '<highlight val="black"/>'), "ac"),
        ('<pPr><shd val="clear" fill="000080"/></pPr>' + r("a", WHITE), "a"),
        ('<pPr><pStyle val="Banner"/></pPr>' + r("a"), "a"),
        (r("a", WHITE) + "<r><drawing><anchor/></drawing></r>", "a"),
        (LINK + r("terms") + field("end"), "terms (https://example.org)"),
    ],
)
def test_a_word_file_keeps_what_its_looks_say(read, runs, text):
    assert read.file("a.docx", word(f"<p>{runs}</p>", styles=STYLES)) == text


@pytest.mark.parametrize("ground, text", [("", "ac"), (r"\cbpat2", "abc")])
def test_white_text_of_an_rtf_file_is_read_only_if_it_may_have_a_ground(read, ground, text):
    colours = r"{\colortbl;\red255\green255\blue255;\red0\green0\blue0;}"
    assert read.file("a.rtf", rf"{{\rtf1{colours}\pard{ground} a{{\cf1 b}}c}}") == text


def test_the_symbol_font_agrees_with_reportlab():
    RL_Codecs.register()
    codes = bytes([*range(0x20, 0x60), *range(0x61, 0x7F), *range(0xA1, 0xBD), *range(0xBF, 0xD2), 0xD5, 0xD6, 0xE5])
    same = str.maketrans("\u2206\u2126\u00b5", "\u0394\u03a9\u03bc")
    assert in_font(codes.decode("latin-1"), "Symbol") == codes.decode("symbol").translate(same)


@pytest.mark.parametrize("name", ["terms.doc", "terms.odt"])
def test_older_formats_read_like_word(read, name):
    assert read.file(name, (PAPERS / name).read_bytes()).startswith(
        "HEADER no 7\n\nTerms\nAt most 10⁵ cells of H₂O, ~~not~~ due.  50 μg café a*b_c ≥terms (https://example.org/x)\n"
        "1. a\n2. b\nItem\tOut\tIn\nRent\t\t75\nSecond page\n"
    )


@pytest.mark.parametrize("name", ["notes.doc", "notes.odt"])
def test_older_formats_heed_styles_and_keep_notes_boxes_and_comments(read, name):
    text = read.file(name, (PAPERS / name).read_bytes())
    assert text.startswith("Fee ¤ $250[^1] due 😀 日本 10⁵ ")
    assert [part for part in ("[^1]: Per m² only", "Boxed", "Remark]") if part not in text] == []


def test_rtf_is_what_it_shows_unless_text_is_asked_for(read):
    rtf = (
        r"{\rtf1\ansi\ansicpg1252{\fonttbl{\f0 Arial;}{\f1\fcharset2 Symbol;}}{\header No. 7}\uc2"
        r" Caf\'e9 \u8364\'80\'80 10{\super 5} {\f1 m}g{\v secret}{\deleted old} {\strike not}{\pict 0a0b}\par}"
    )
    assert read.file("a.rtf", rtf) == "No. 7\n\nCafé € 10⁵ μg ~~not~~"
    assert read(path="a.rtf", format="text") == rtf
    with pytest.raises(ItemError, match="cut short"):
        read.file("a.rtf", rtf[:-9])


@pytest.mark.parametrize(
    "markup, text",
    [
        ("<title>T</title><script>x</script><p>a\n <b>b</b><p>c<br>d<img src='data:,AAAA'>", "a b\n\nc\nd"),
        ("<style>.x{display:none}@media print{p{display:none}}</style><p>a<i class=x>b</i><i hidden>c</i>", "a"),
        ("10<sup>5</sup> <del>not</del> <a href='https://example.org'>it</a>", "10⁵ ~~not~~ it (https://example.org)"),
        ("<table><tr><td rowspan=2>a<td>b<td>c<tr><td><td>5</table>", "a\tb\tc\n\t\t5"),
        ("<ol start=3><li>a<li><p>b</ol><pre>x\n  y</pre>", "3. a\n4. b\n\nx\n  y"),
        ("<font>" * 2000 + "deep", "deep"),
    ],
    ids=lambda value: value[:20],
)
def test_html_is_what_a_browser_shows(markup, text):
    assert html_text(markup) == text


@settings(max_examples=100)
@given(st.lists(st.sampled_from(["<p>", "</p>", "<table>", "<tr>", "<td>", "</table>", "<li>", "<sup>", "<s>", "ж"])))
def test_no_nesting_of_html_loses_a_letter(parts):
    assert html_text("".join(parts)).count("ж") == parts.count("ж")


def test_a_page_is_read_in_the_encoding_that_it_states(read):
    assert read.file("a.html", '<meta charset="koi8-r"><p>Да'.encode("koi8-r")) == "Да"


def test_a_book_is_its_chapters_in_their_order(read):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as book:
        book.writestr("mimetype", "application/epub+zip")
        book.writestr("META-INF/container.xml", '<c><rootfile full-path="B/i.opf"/></c>')
        items = '<item id="a" href="a.html"/><item id="b" href="b%20c.html"/><itemref idref="b"/><itemref idref="a"/>'
        book.writestr("B/i.opf", f"<p>{items}</p>")
        book.writestr("B/a.html", "<head><title/></head><p>Two</p>")
        book.writestr("B/b c.html", "<p>One</p>")
    assert read.file("a.epub", data.getvalue()) == "One\n\nTwo"


def test_a_mail_has_its_head_its_body_and_its_attachments_names(read):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "shop@example.org", "Café"
    mail.set_content("See the HTML")
    mail.add_alternative("<p>Pay 12 €</p>", subtype="html", cte="base64")
    mail.add_attachment(b"x", maintype="application", subtype="pdf", filename="bill.pdf")
    assert (
        read.file("a.eml", mail.as_bytes())
        == "From: shop@example.org\nSubject: Café\nAttachments: bill.pdf\n\nPay 12 €"
    )
    with pytest.raises(ItemError, match="cut short"):
        read.file("a.eml", mail.as_bytes()[:-80])


def test_slides_keep_their_numbers_and_hidden_ones_their_secrets(read):
    deck = pptx.Presentation()
    for title in ("Costs", "Secret", "Risks"):
        deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = title
    deck.slides[1].element.set("show", "0")
    deck.slides[2].notes_slide.notes_text_frame.text = "Be brief"
    deck.save(data := io.BytesIO())
    pages = [row["text"] for row in read.file("a.pptx", data.getvalue(), pages=True)]
    assert pages == ["Costs", "[This slide is hidden.]", "Risks\n\n[Speaker's notes: Be brief]"]


def test_a_sheet_is_text_as_it_is_shown(read):
    book = openpyxl.Workbook()
    for row in ([0.045, "secret", 1250.5], ["secret"]):
        book.active.append(row)
    book.active["A1"].number_format, book.active["C1"].number_format = "0.0%", '"$"#,##0.00'
    book.active.column_dimensions["B"].hidden = book.active.row_dimensions[2].hidden = True
    book.create_sheet("Pay").append(["secret"])
    book["Pay"].sheet_state = "hidden"
    book.save(read.put("d/a.xlsx", b""))
    assert read(path="d")[0]["text"] == "# Sheet\n4.5%\t$1,250.50"


def test_in_a_folder_a_document_fails_and_clutter_is_skipped(read):
    failing = {"blank.pdf": pdf(""), "cut.docx": word("")[:60], "empty.pdf": b"", "fax.tif": image("TIFF", "red")}
    clutter = {"~$cut.docx": b"x", "logo.png": image("PNG", "red"), "cut.zip": word("")[:60]}
    for name, content in (failing | clutter).items():
        read.put(f"d/{name}", content)
    assert [(row["path"], "_error" in row) for row in read(path="d")] == [(f"d/{name}", True) for name in failing]
