"""PDF files. PDFium is not thread-safe, so call these through `isolated`."""

import contextlib
import ctypes
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wf_resources.sources.limits import Unreadable, check_size

_NO_CHARACTER = re.compile("[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_FEW_CHARACTERS = 200
_Box = tuple[float, float, float, float]
"""Left, bottom, right and top."""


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


def pdf_pages(path: Path) -> tuple[list[str], list[str]]:
    """The text of each page, and warnings."""
    from pypdfium2 import raw

    pages, scans, warnings, size = [], [], [], 0
    with opened_pdf(path) as document:
        for number, page in enumerate(document, 1):
            with contextlib.closing(page):
                pages.append(text := _text(page, list(_filled_in(raw, document.formenv, page))))
                if 0 < len(text) < _FEW_CHARACTERS and _is_mostly_picture(raw, page):
                    scans.append(number)
            size += len(text)
            check_size(size)
        if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
            warnings.append("it is an XFA form, whose fields are not read. Print it to a new PDF.")
        if document.count_attachments():
            warnings.append("the files that are attached to it are not read.")
    if scans:
        warnings.append(f"page {listed(scans)} is mostly a picture, whose text is not read. Use `attach` to show it.")
    return pages, warnings


def listed(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers[:10])) + (" and more" if numbers[10:] else "")


def _text(page: Any, additions: list[tuple[_Box, str]]) -> str:
    letters = page.get_textpage()
    text = letters.get_text_range(errors="replace")
    if 2 * len(_NO_CHARACTER.findall(text)) > len(text) - text.count(" "):
        return ""  # Its fonts do not say which letters they draw, so it is as good as a scan.
    if additions:
        text = _with_additions(letters, additions)
    # PDFium joins the lines around a hyphen, and leaves a mark in its place.
    return str(text.replace("\r\n", "\n").replace("\ufffe", "-").replace("\x02", "-").replace("\0", "").strip())


def _with_additions(letters: Any, additions: list[tuple[_Box, str]]) -> str:
    """Puts each beside the words on its line, since a field's own name often says nothing."""
    count = letters.count_chars()
    boxes = [letters.get_charbox(index) for index in range(count)]
    placed = sorted((_place(box, boxes), -round(box[3]), box[0], text) for box, text in additions)
    parts, start = [], 0
    for place, _, _, text in placed:
        if (end := min(place, count)) > start:
            parts.append(letters.get_text_range(start, end - start, errors="replace"))
        parts.append(f"\n{text}" if place > count else f" {text} ")
        start = end
    if start < count:
        parts.append(letters.get_text_range(start, count - start, errors="replace"))
    return "".join(parts)


def _place(box: _Box, letters: list[_Box]) -> int:
    """After the nearest letter to the left, else before the nearest to the right, else past the end."""
    left, bottom, right, top = box
    beside = [(index, each) for index, each in enumerate(letters) if each[1] < top and each[3] > max(bottom, each[1])]
    if before := [(each[0], index + 1) for index, each in beside if each[0] < left]:
        return max(before)[1]
    return min(((each[0], index) for index, each in beside if each[2] > right), default=(0, len(letters) + 1))[1]


def _filled_in(raw: Any, form: Any, page: Any) -> Iterator[tuple[_Box, str]]:
    """What lies on top of the page: a form's values, typed text, stamps and comments."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        mark = raw.FPDFPage_GetAnnot(page, index)
        try:
            kind = raw.FPDFAnnot_GetSubtype(mark)
            is_hidden = raw.FPDFAnnot_GetFlags(mark) & raw.FPDF_ANNOT_FLAG_HIDDEN
            if is_hidden or kind in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
                continue
            if kind == raw.FPDF_ANNOT_WIDGET:
                label, value = _field(raw, form, mark)
            else:
                label, value = "Note", _string(raw.FPDFAnnot_GetStringValue, mark, b"Contents")
                if kind == raw.FPDF_ANNOT_STAMP:
                    label, value = "Stamp", value or _string(raw.FPDFAnnot_GetStringValue, mark, b"Name") or "a picture"
            if value.strip():
                raw.FPDFAnnot_GetRect(mark, box := raw.FS_RECTF())
                bottom, top = sorted((box.bottom, box.top))
                yield (box.left, bottom, box.right, top), f"[{label}: {value}]"
        finally:
            raw.FPDFPage_CloseAnnot(mark)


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


def _is_mostly_picture(raw: Any, page: Any) -> bool:
    """As a scan is, on which a scanner or a mail room has printed a line."""
    width, height = page.get_size()
    pictures = (each.get_bounds() for each in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    return bool(sum((right - left) * (top - bottom) for left, bottom, right, top in pictures) > width * height / 3)
