"""The text of PDF and Word files."""

import logging
import zipfile
from pathlib import Path

from wf_resources.sources.base import Warn
from wf_resources.sources.limits import Unreadable, check_archive, check_size
from wf_resources.values import well_formed

_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_WORD_BREAKS = {f"{_WORD}p": "\n", f"{_WORD}br": "\n", f"{_WORD}cr": "\n", f"{_WORD}tab": "\t"}

# With no handler, pypdf's notes on each quirk of a file would land on the terminal.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


def pdf_text(path: Path, warn: Warn) -> str:
    from pypdf import PdfReader

    with path.open("rb") as file:
        reader = PdfReader(file)
        if reader.is_encrypted and not reader.decrypt(""):
            raise Unreadable("it is protected by a password. Save a copy without one.")
        pages = []
        size = 0
        for page in reader.pages:
            pages.append(page.extract_text().strip())
            size += len(pages[-1])
            check_size(size)
    if blank := [str(number) for number, text in enumerate(pages, 1) if not text]:
        where = "it has no text" if len(blank) == len(pages) else f"it has no text on page {', '.join(blank[:10])}"
        warn(f"{where}. A scan must go through OCR first.")
    return well_formed("\n\n".join(filter(None, pages)))


def word_text(path: Path) -> str:
    from xml.etree.ElementTree import iterparse

    check_archive(path)
    parts = []
    with zipfile.ZipFile(path) as archive, archive.open("word/document.xml") as body:
        for _, element in iterparse(body):
            if element.tag == f"{_WORD}t":
                parts.append(element.text or "")
            elif f"{_WORD}pos" not in element.attrib:  # With a position, a tab is a setting of the ruler.
                parts.append(_WORD_BREAKS.get(element.tag, ""))
            element.clear()
    return "".join(parts).strip()
