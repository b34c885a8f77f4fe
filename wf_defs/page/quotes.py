"""An answer's quotes, each with the text around it."""

from wf_defs.spec.shapes.quotes import map_quotes, offset_of
from wf_resources.values import Json

_AROUND = 200


def quotes_shown(answer: Json, schema: Json, item: Json, field: str) -> list[dict[str, Json]]:
    """The page cannot cut them: it may have only the ends of a long text, and it counts letters differently."""
    source = item.get(field) if isinstance(item, dict) else item
    shown = []

    def note(quote: Json, name: str, cut_fields: list[str]) -> None:
        if not isinstance(quote, dict):
            return
        start, before, after = quote["start"] - offset_of(item, field, cut_fields), "", ""
        if isinstance(source, str) and start >= 0 and source.startswith(quote["text"], start):
            end = start + len(quote["text"])
            before, after = source[max(start - _AROUND, 0) : start], source[end : end + _AROUND]
        shown.append({"name": name, "page": quote["page"], "before": before, "text": quote["text"], "after": after})

    map_quotes(answer, schema, note)
    return shown
