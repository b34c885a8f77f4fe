"""How a run of a Word file looks, by its own properties and by its styles."""

from xml.etree.ElementTree import Element

from wf_resources.sources.documents.looks import Look
from wf_resources.sources.files.office import setting

_RISES = {"superscript": 1, "subscript": -1}
_LEAST_SHIFT = 5
"""In half points. Less is a nudge that lines text up."""
_SHORT = 4


def is_on(element: Element | None, name: str) -> bool:
    return (
        element is not None and element.find(name) is not None and setting(element, name) not in ("0", "false", "off")
    )


def has_ground(properties: Element | None) -> bool:
    """Whether they shade or highlight what they are about, so that white text can be read there."""
    parts = () if properties is None else properties.iter()
    return any(
        {each.get("fill", "auto").lower(), each.get("val", "nil")} - {"auto", "ffffff", "clear", "nil", "none"}
        for each in parts
        if each.tag in ("shd", "highlight")
    )


class Styles:
    def __init__(self, styles: Element) -> None:
        self._styles = {style.get("styleId", ""): style for style in styles.iterfind("style")}
        usual = (name for name, style in self._styles.items() if style.get("default") in ("1", "true", "on"))
        self._usual = next((name for name in usual if self._styles[name].get("type") == "paragraph"), "")
        self._defaults = _properties(styles.find("docDefaults/rPrDefault/rPr"))
        self._resolved: dict[str, dict[str, str]] = {}

    def look(
        self, own: Element | None, paragraph_style: str, table_style: str, length: int = 0, on_white: bool = False
    ) -> Look:
        """`own` is the run's `rPr`, and `length` that of its text. `on_white`: nothing around it gives a ground."""
        found = dict(self._defaults)
        for name in (names := (table_style, paragraph_style or self._usual, setting(own, "rStyle"))):
            style = self._of_style(name)
            # Among styles these two are switches: struck-out text in a struck-out paragraph is plain.
            switched = {key: "1" * (bool(found.get(key)) != bool(style.get(key))) for key in ("vanish", "strike")}
            found |= style | switched
        found |= _properties(own)
        rise, shift = _RISES.get(found.get("vertAlign", ""), 0), found.get("position", "")
        if not rise and length <= _SHORT and shift.removeprefix("-").isdecimal() and abs(int(shift)) >= _LEAST_SHIFT:
            rise = int(shift)
        struck = bool(found.get("strike") or found.get("dstrike"))
        is_white = found.get("color", "").upper() == "FFFFFF" and on_white and not has_ground(own)
        is_white = is_white and not any(self._of_style(name).get("ground") for name in names)
        return Look(bool(found.get("vanish")) or is_white, struck, rise, found.get("font", ""))

    def _of_style(self, name: str) -> dict[str, str]:
        if name not in self._resolved:
            self._resolved[name] = {}  # Styles may be based on each other in a ring.
            if name and (style := self._styles.get(name)) is not None:
                self._resolved[name] = self._of_style(setting(style, "basedOn")) | _properties(style.find("rPr"))
                self._resolved[name] |= {"ground": "1"} if has_ground(style) else {}
        return self._resolved[name]


def _properties(run: Element | None) -> dict[str, str]:
    found = {}
    for each in () if run is None else run:
        if each.tag in ("vanish", "strike", "dstrike"):
            found[each.tag] = "1" * is_on(run, each.tag)
        elif each.tag in ("vertAlign", "position", "color"):
            found[each.tag] = each.get("val", "")
        elif each.tag == "rFonts" and (font := each.get("asciiTheme") or each.get("ascii") or each.get("hAnsi")):
            found["font"] = font
    return found
