"""Puts the journal's rows together as people read them: each attempt with its calls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

from wf_resources.values import Json, decode, digest

UNENDED = "It has not ended."
_COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "resent")


@dataclass(slots=True)
class Line:
    """An attempt, one of its calls, or an item's outcome."""

    item: int | None
    inner_items: str | None
    row_id: str | None
    number: int
    time: float
    duration_s: float = 0.0
    turn: int | None = None
    failure: str | None = None
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    resent: int = 0
    cost_usd: float | None = None
    answer: str | None = None
    detail: str | None = None
    source: int | None = None
    source_run_id: str | None = None
    source_answer: str | None = None
    source_detail: str | None = None
    is_outcome: bool = False
    is_told: bool = True
    """False for an outcome that adds nothing to its attempt. It still says which row stands at its index."""

    @classmethod
    def of_attempt(cls, row: Any) -> "Line":
        return cls(*(getattr(row, each.name) for each in fields(cls)[:-2]))


def transcripts(rows: Sequence[Line]) -> Iterator[dict[str, Json]]:
    """`rows` are those of one step and item, oldest first."""
    calls: dict[Json, list[Line]] = {}
    present = rows[-1].row_id if rows else None
    for row in (each for each in rows if each.is_told):
        attempt = row.row_id, row.inner_items, row.number
        if row.turn is None:
            yield _attempt(row, calls.pop(attempt, []), present)
        else:
            calls.setdefault(attempt, []).append(row)
    for own in calls.values():
        blank = dict.fromkeys(("prompt", "reply", "output", "failure", "invocation", "reused_from", "waiting"))
        yield {**_attempt(own[0], own, present), **blank, "error": UNENDED}


def _attempt(row: Line, call_rows: list[Line], present: str | None) -> dict[str, Json]:
    answer, detail = _contents(row)
    calls = _whole([_call(each) for each in call_rows])
    turns = [each["request"] for each in calls if each["kind"] == "model" and isinstance(each["request"], list)]
    if (prompt := detail.get("prompt")) and turns and row.turn is None:
        from wf_resources.providers.messages import transcript

        prompt = transcript(turns[-1])
    if not calls and detail.get("prompt") is not None and (row.calls or row.source):
        calls = _whole([_call(row)])
    counted = call_rows if row.turn is not None else [row, *call_rows]
    costs = [each.cost_usd for each in counted if each.cost_usd is not None]
    return {
        "number": row.number,
        "item": row.item,
        "inner_items": [int(index) for index in row.inner_items.split(".")] if row.inner_items else [],
        "moved": row.row_id not in (present, None),
        "prompt": prompt,
        # A source's row may have had other fields.
        "context": {} if row.source and not row.detail and row.row_id else detail.get("context") or {},
        "reply": answer.get("reply"),
        "output": answer.get("output", answer.get("reply")),
        "output_in_artifact": answer.get("output_in_artifact", False),
        "error": answer.get("error"),
        "failure": row.failure if "error" in answer else None,
        "waiting": answer.get("waiting"),
        "steps": answer.get("steps"),
        "by": answer.get("by"),
        "invocation": detail.get("invocation"),
        "resent_for": detail.get("resent_for", []) if row.detail else [],
        "calls": calls,
        "reused_from": row.source_run_id,
        **{name: sum(getattr(each, name) for each in counted) for name in _COUNTS},
        "cost_usd": sum(costs) if costs else None,
        "is_outcome": row.is_outcome,
        "time": row.time,
        "duration_s": row.duration_s,
    }


def _whole(calls: list[dict[str, Json]]) -> list[dict[str, Json]]:
    """A turn stores only the messages that follow those of an earlier one, which it names by their digest.

    A tool's result stands there as the number of its turn.
    """
    known: dict[str, list[Json]] = {}
    replies = {call.pop("turn"): call["reply"] for call in calls}

    def filled(message: Json) -> Json:
        named = message.get("content")
        return {**message, "content": replies[named["turn"]]["text"]} if isinstance(named, dict) else message

    for call in calls:
        after = call.pop("after")
        if call["kind"] == "model" and isinstance(call["request"], list):
            call["request"] = [*known.get(after, ()), *map(filled, call["request"])]
            known[digest(call["request"])] = call["request"]
    return calls


def _call(row: Line) -> dict[str, Json]:
    answer, detail = _contents(row)
    kind = detail.get("kind", "model")
    more = answer.get("more", {})
    invocation = more.get("invocation") or detail.get("invocation")
    how = invocation if isinstance(invocation, dict) else {}
    provider = (detail.get("provider") or how.get("provider")) if kind == "model" else None
    reply = answer.get("reply")
    error = answer.get("error") if row.turn is not None else None
    return {
        "kind": kind,
        "name": detail.get("name") or how.get("model") or provider,
        "request": detail.get("request") or detail.get("prompt"),
        "turn": row.turn,
        "after": detail.get("after"),
        "reply": reply,
        "error": error or more.get("flaw") or (reply.get("error") if isinstance(reply, dict) else None) or None,
        "tool_calls": more.get("tool_calls", []),
        "provider": provider,
        "model": how.get("model"),
        "reused": row.source is not None,
        **{name: getattr(row, name) for name in (*_COUNTS, "cost_usd", "time", "duration_s")},
    }


def _contents(row: Line) -> tuple[dict[str, Json], dict[str, Json]]:
    answer = {**decode(row.source_answer or "{}"), **decode(row.answer or "{}")}
    return answer, decode(row.detail or row.source_detail or "{}")
