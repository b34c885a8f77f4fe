"""PDF files. PDFium is not thread-safe, so call these through `isolated`."""

import contextlib
import ctypes
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wf_resources.sources.documents.parsing import Parsed
from wf_resources.sources.limits import Unreadable, check_size

if TYPE_CHECKING:
    from wf_resources.sources.documents.pdf.words import Box

_FEW_CHARACTERS = 200
_LINK = "[Link: "


def is_pdf(start: bytes, *, named_so: bool) -> bool:
    return start.lstrip().startswith(b"%PDF-") or (named_so and b"%PDF-" in start)


@contextlib.contextmanager
def opened_pdf(path: Path) -> Iterator[Any]:
    import pypdfium2 as pdfium  # type: ignore[import-untyped]

    try:
        document = pdfium.PdfDocument(path)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise Unreadable("it is protected by a password. Save a copy without one.") from error
        raise
    with contextlib.closing(document):
        # Without this, a form's values are neither drawn nor told.
        document.init_forms()
        yield document


def pdf_pages(path: Path) -> Parsed:
    from pypdfium2 import raw

    from wf_resources.sources.documents.pdf.words import page_text

    pages, scans, warnings, size = [], [], [], 0
    with opened_pdf(path) as document:
        for number, page in enumerate(document, 1):
            with contextlib.closing(page):
                additions, strokes = _on_top(raw, document, page)
                # An address in the middle of its sentence would break each quote of that sentence.
                links = dict.fromkeys(text for _, text in additions if text.startswith(_LINK))
                text, is_picture = page_text(page, [each for each in additions if each[1] not in links], strokes)
            if is_picture and 0 < len(text) < _FEW_CHARACTERS:
                scans.append(number)
                text += f"\n[Page {number} is mostly a picture, whose text is not read.]"
            unsaid = [link for link in links if link[len(_LINK) : -1].split(":", 1)[-1].strip("/") not in text]
            pages.append(text and "\n".join([text, *unsaid]))
            size += len(text)
            check_size(size)
        if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
            warnings.append("it is an XFA form, whose fields are not read. Print it to a new PDF.")
        if document.count_attachments():
            warnings.append("the files that are attached to it are not read.")
    if scans:
        warnings.append(f"page {listed(scans)} is mostly a picture, whose text is not read. Use `attach` to show it.")
    return Parsed(pages, warnings)


def listed(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers[:10])) + (" and more" if numbers[10:] else "")


def _on_top(raw: Any, document: Any, page: Any) -> tuple[list[tuple["Box", str]], list["Box"]]:
    """A form's values, typed text, stamps, comments and links' addresses; and the boxes that are struck out."""
    additions, strokes = [], []
    left, bottom, right, top = page.get_bbox()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        mark = raw.FPDFPage_GetAnnot(page, index)
        try:
            kind = raw.FPDFAnnot_GetSubtype(mark)
            raw.FPDFAnnot_GetRect(mark, rect := raw.FS_RECTF())
            box = _box([rect.left, rect.right], [rect.bottom, rect.top])
            is_hidden = raw.FPDFAnnot_GetFlags(mark) & (raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW)
            if (
                is_hidden
                or kind == raw.FPDF_ANNOT_POPUP
                or box[2] < left
                or box[0] > right
                or box[3] < bottom
                or box[1] > top
            ):
                continue
            if kind == raw.FPDF_ANNOT_STRIKEOUT:
                strokes += list(_marked_lines(raw, mark)) or [box]
            if kind == raw.FPDF_ANNOT_LINK:
                label, value = "Link", _address(raw, document, mark)
            elif kind == raw.FPDF_ANNOT_WIDGET:
                label, value = _field(raw, document.formenv, mark)
            else:
                label, value = "Note", _string(raw.FPDFAnnot_GetStringValue, mark, b"Contents")
                if kind == raw.FPDF_ANNOT_STAMP:
                    label, value = "Stamp", value or _string(raw.FPDFAnnot_GetStringValue, mark, b"Name") or "a picture"
            if value.strip():
                additions.append((box, f"[{label}: {value}]"))
        finally:
            raw.FPDFPage_CloseAnnot(mark)
    return additions, strokes


def _box(across: list[float], up: list[float]) -> "Box":
    return min(across), min(up), max(across), max(up)


def _marked_lines(raw: Any, mark: Any) -> Iterator["Box"]:
    for index in range(raw.FPDFAnnot_CountAttachmentPoints(mark)):
        raw.FPDFAnnot_GetAttachmentPoints(mark, index, points := raw.FS_QUADPOINTSF())
        yield _box([points.x1, points.x2, points.x3, points.x4], [points.y1, points.y2, points.y3, points.y4])


def _address(raw: Any, document: Any, mark: Any) -> str:
    action = raw.FPDFLink_GetAction(raw.FPDFAnnot_GetLink(mark))
    size = raw.FPDFAction_GetURIPath(document, action, None, 0)
    raw.FPDFAction_GetURIPath(document, action, room := ctypes.create_string_buffer(size + 1), size)
    return room.value.decode(errors="replace")


def _field(raw: Any, form: Any, mark: Any) -> tuple[str, str]:
    if not form:  # Programs that join PDFs often keep the fields and drop the form.
        name, value = (_string(raw.FPDFAnnot_GetStringValue, mark, key) for key in (b"T", b"V"))
        return name or "Field", value
    kind = raw.FPDFAnnot_GetFormFieldType(form, mark)
    name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, mark)
    name = name or _string(raw.FPDFAnnot_GetFormFieldName, form, mark)
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        if kind == raw.FPDF_FORMFIELD_RADIOBUTTON:
            name += f", {_string(raw.FPDFAnnot_GetFormFieldExportValue, form, mark)}"
        return name, "☒" if raw.FPDFAnnot_IsChecked(form, mark) else "☐"
    if kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
        options = range(raw.FPDFAnnot_GetOptionCount(form, mark))
        if chosen := [option for option in options if raw.FPDFAnnot_IsOptionSelected(form, mark, option)]:
            return name, ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, mark, option) for option in chosen)
    elif raw.FPDFAnnot_GetFormFieldFlags(form, mark) & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
        return name, ""
    return name, _string(raw.FPDFAnnot_GetFormFieldValue, form, mark)


def _string(getter: Any, *arguments: Any) -> str:
    """PDFium tells a text's size when it is given no room for it."""
    size = getter(*arguments, None, 0)
    getter(*arguments, room := (ctypes.c_ushort * (size // 2))(), size)
    return bytes(room)[:-2].decode("utf-16-le", "replace").replace("\r\n", "\n").replace("\r", "\n")
