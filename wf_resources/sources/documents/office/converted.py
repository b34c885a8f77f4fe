"""The formats that anydoc parses. It does not tell how a run looks, so each format's looks are marked beforehand."""

import itertools
from collections.abc import Iterable
from typing import Literal

import anydoc

from wf_resources.sources.documents.looks import Look, joined, linked, marked
from wf_resources.sources.documents.office.word_lists import spelt_number
from wf_resources.sources.limits import Unreadable

_NUMBERS = {"lower_alpha": "lowerLetter", "upper_alpha": "upperLetter", "lower_roman": "lowerRoman"}
_NUMBERS["upper_roman"] = "upperRoman"


class Converted:
    def __init__(self, data: bytes, kind: Literal["doc", "odt", "rtf", "xlsx", "ods"]) -> None:
        try:
            # Of anydoc's calls, this one has no way to send a file to a hosted service.
            document = anydoc.to_document(data, kind)
        except anydoc.EncryptedError as error:
            raise Unreadable("it is protected by a password. Save a copy without one.") from error
        except anydoc.ResourceLimitError as error:
            raise Unreadable(f"it is too large to be read as text ({error}). Read it in parts.") from error
        self.blocks = document.blocks
        self._notes = document.notes
        self._labels = {note.id: f"[^{number}]" for number, note in enumerate(self._notes, 1)}
        self.has_pictures = bool(document.assets)

    def body(self) -> str:
        return self.text(self.blocks)

    def notes(self) -> str:
        return joined(*(f"{self._labels[note.id]}: {self.text(note.blocks).strip()}" for note in self._notes))

    def text(self, blocks: Iterable[anydoc.Block]) -> str:
        return "\n".join(filter(None, map(self._block, blocks)))

    def _block(self, block: anydoc.Block) -> str:
        if block.table:
            rows = ([self.text(slot.cell.blocks) if slot.cell else "" for slot in row] for row in block.table.grid)
            lines = (row[0] if len(row) == 1 else "\t".join(" ".join(cell.split()) for cell in row) for row in rows)
            return "\n".join(line.rstrip("\t") for line in lines if line.strip())
        if listed := block.list:
            style = _NUMBERS.get(listed.marker, "decimal")
            numbers = (f"{spelt_number(number, style)}." for number in itertools.count(listed.start))
            labels = itertools.repeat("-") if listed.marker == "bullet" else numbers
            items = zip(listed.items, labels, strict=False)
            return "\n".join(f"{item.marker_label or label} {self.text(item.blocks)}" for item, label in items)
        return block.text or self.text(block.blocks or ()) or self._inlines(block.content)

    def _inlines(self, inlines: list[anydoc.Inline] | None) -> str:
        return "".join(map(self._inline, inlines or ()))

    def _inline(self, inline: anydoc.Inline) -> str:
        match inline.kind:
            case "link":
                address = inline.target.value if inline.target and inline.target.kind != "anchor" else ""
                return linked(self._inlines(inline.content), address)
            case "note_ref":
                return self._labels.get(inline.note_id or "", "")
            case "line_break":
                return "\n"
            case "checkbox":
                return "☒" if inline.checked else "☐"
        return marked(inline.text or "", Look(struck=bool(inline.style and inline.style.strike)))
