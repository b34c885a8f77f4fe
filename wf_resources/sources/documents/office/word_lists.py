"""The numbers and bullets of a Word file's lists, which Word works out each time that it shows them."""

import re
from collections import defaultdict
from xml.etree.ElementTree import Element

from wf_resources.sources.files.office import setting

_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


class Lists:
    def __init__(self, numbering: Element, styles: Element) -> None:
        self._styles = {style.get("styleId"): style for style in styles.iterfind("style")}
        self._lists = {each.get("numId"): each for each in numbering.iterfind("num")}
        self._kinds = {each.get("abstractNumId"): each for each in numbering.iterfind("abstractNum")}
        self._counts: dict[str, dict[int, int]] = defaultdict(dict)
        self._begun: set[tuple[str, int]] = set()

    def label(self, properties: Element | None) -> str:
        """What stands before the next paragraph, which has these properties."""
        name, depth = self._inherited(properties, "numId"), int(self._inherited(properties, "ilvl") or 0)
        if name not in self._lists or (level := self._level(name, depth)) is None:
            return ""
        if setting(level, "numFmt") == "bullet":
            return "  " * depth + "- "
        # Lists of one kind count on together, unless one says where it starts.
        counts = self._counts[setting(self._lists[name], "abstractNumId")]
        restart = setting(self._lists[name], f"lvlOverride[@ilvl='{depth}']/startOverride")
        if restart and (name, depth) not in self._begun:
            self._begun.add((name, depth))
            counts[depth] = int(restart)
        else:
            counts[depth] = counts[depth] + 1 if depth in counts else int(setting(level, "start", "0"))
        for deeper in [each for each in counts if each > depth]:
            del counts[deeper]

        def number(found: re.Match[str]) -> str:
            above = self._level(name, place := int(found[1]) - 1)
            count = counts.setdefault(place, int(setting(above, "start", "0")))
            return spelt_number(count, "decimal" if level.find("isLgl") is not None else setting(above, "numFmt"))

        text = re.sub(r"%(\d)", number, setting(level, "lvlText"))
        return text and f"{text} "

    def _inherited(self, properties: Element | None, name: str) -> str:
        found, style = setting(properties, f"numPr/{name}"), self._styles.get(setting(properties, "pStyle"))
        for _ in range(20):  # Styles may be based on each other in a ring.
            if found or style is None:
                break
            found, style = setting(style, f"pPr/numPr/{name}"), self._styles.get(setting(style, "basedOn"))
        return found

    def _level(self, name: str, depth: int) -> Element | None:
        own = self._lists[name].find(f"lvlOverride/lvl[@ilvl='{depth}']")
        kind = self._kinds.get(setting(self._lists[name], "abstractNumId"))
        if style := setting(kind, "numStyleLink"):
            kind = next((each for each in self._kinds.values() if setting(each, "styleLink") == style), None)
        return own if own is not None or kind is None else kind.find(f"lvl[@ilvl='{depth}']")


def spelt_number(count: int, style: str) -> str:
    text = str(count)
    if style.endswith("Letter") and 0 < count < 1000:
        text = chr(ord("a") + (count - 1) % 26) * ((count + 25) // 26)
    elif style.endswith("Roman") and 0 < count < 4000:
        text = ""
        for letters, worth in _ROMAN.items():
            times, count = divmod(count, worth)
            text += letters * times
    elif style == "decimalZero":
        text = text.zfill(2)
    return "" if style == "none" else text.upper() if style.startswith("upper") else text
