"""All that was said for a row, or for a step without rows, in the order in which it happened."""

import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import chain

from wf_defs.engine.runs.result import Result
from wf_defs.page.texts import abridged
from wf_resources.journal.transcripts import UNENDED
from wf_resources.providers.messages import files_in, text_of
from wf_resources.values import Json

_ROLE = re.compile(r"(?:\A|\n\n)\[(system|user|assistant|tool)\]\n")
_FILE = re.compile(r"^\[(image/\w+|application/pdf) ([0-9a-f]{64})\]$\n?", re.MULTILINE)
_COPIED = ("step", "round", "number", "inner_items", "moved", "by", "reused_from", "resent", "resent_for", "waiting")
_FIGURES = ("input_tokens", "output_tokens", "cost_usd", "duration_s")


def conversation(result: Result, step: str, item: int | None) -> list[dict[str, Json]]:
    """The conversation of a `repeat` or `call` takes in the steps inside it."""
    steps = [step]
    if item is None:
        for name, outline in result.run.outline.items():
            if outline["inside"] in steps and not (result.steps[name].items or result.steps[name].counts):
                steps.append(name)
    attempts = chain.from_iterable(result.attempts(name, item) for name in steps)
    return entries(result, attempts if item is not None else sorted(attempts, key=lambda each: each["time"]))


def entries(result: Result, attempts: Iterable[dict[str, Json]]) -> list[dict[str, Json]]:
    found: list[dict[str, Json]] = []
    latest: dict[Json, dict[str, Json]] = {}
    for attempt in attempts:
        kind = result.run.outline.get(attempt["step"], {}).get("kind")
        is_decision = kind == "repeat" and isinstance(attempt["output"], bool) and bool(attempt["prompt"])
        entry = {
            **{name: attempt[name] for name in (*_COPIED, *_FIGURES) if attempt[name]},
            "outcome": _outcome(attempt, kind, is_decision),
            "turns": [_turn("condition", attempt["prompt"])] if is_decision else list(_turns(attempt, kind)),
            "error": attempt["error"] and abridged(attempt["error"]),
            "model": next((call["model"] for call in attempt["calls"] if call["model"]), None),
        }
        if attempt["error"] == UNENDED and result.run.status == "running":
            entry.update(outcome="running", error=None)
        task = attempt["step"], attempt["round"], tuple(attempt["inner_items"])
        if (earlier := latest.get(task)) and earlier["outcome"] in ("failed", "waiting"):
            earlier["outcome"] = "retried" if earlier["outcome"] == "failed" else "waited"
        latest[task] = entry
        if entry["turns"] or attempt["error"] or attempt["waiting"]:
            found.append(entry)
    return found


def files_of(talk: Iterable[dict[str, Json]]) -> Iterator[str]:
    return (file["sha256"] for entry in talk for turn in entry["turns"] for file in turn.get("files", ()))


def tool_exchange(call: dict[str, Json]) -> tuple[Json, Json]:
    """What a tool was given, and what it gave."""
    request, reply = call["request"], call["reply"]
    given = request.get("arguments", request) if isinstance(request, dict) else request
    return given, call["error"] or (reply.get("text", reply) if isinstance(reply, dict) else reply)


def _outcome(attempt: dict[str, Json], kind: str | None, is_decision: bool) -> str:
    if kind == "approve" and (attempt["error"] or "").startswith("Rejected"):
        return "rejected"
    if attempt["error"] or attempt["waiting"]:
        return "waiting" if attempt["waiting"] else "failed"
    if is_decision:
        return "holds" if attempt["output"] else "does not hold"
    if kind == "approve":
        return "approved"
    return "reused" if attempt["reused_from"] else "answered" if attempt["calls"] or attempt["by"] else "done"


def _turns(attempt: dict[str, Json], kind: str | None) -> Iterator[dict[str, Json]]:
    calls, output = attempt["calls"], attempt["output"]
    if kind == "approve":
        yield from [_turn("question", attempt["prompt"])] if attempt["prompt"] else []
        yield from [_turn("note", output["note"])] if isinstance(output, dict) and output.get("note") else []
        return
    invocation = attempt["invocation"] if isinstance(attempt["invocation"], dict) else {}
    if isinstance(command := invocation.get("command"), list):
        yield _turn("command", shlex.join(map(str, command)))
    if calls and all(call["kind"] == "tool" or call["request"] is None for call in calls):
        # An agent made these by itself, and its requests are known only by their cost.
        yield from _asked(attempt["prompt"] or [])
        yield from _turns_of_calls([call for call in calls if call["kind"] == "tool"])
        yield from [_turn("assistant", attempt["reply"])] if attempt["reply"] else []
    elif len(calls) > 1 or (calls and not attempt["prompt"]):
        yield from _turns_of_calls(calls)
    else:
        yield from _asked(attempt["prompt"] or [])
        yield from [_turn("assistant" if calls else "reply", attempt["reply"])] if attempt["reply"] else []
    if invocation.get("stderr"):
        yield _turn("stderr", invocation["stderr"])
    is_bookkeeping = kind in ("repeat", "call") and attempt["item"] is None
    if output is not None and not (attempt["reply"] or is_bookkeeping):
        yield _turn("output", output)


def _turns_of_calls(calls: list[dict[str, Json]]) -> Iterator[dict[str, Json]]:
    """Each request repeats the one before, so only what is new in it is shown."""
    before: list[dict[str, Json]] = []
    for call in calls:
        request, reply = call["request"], call["reply"]
        if call["kind"] == "tool":
            given, gives = tool_exchange(call)
            yield _turn("tool", gives) | {"name": call["name"], "given": abridged(given), "failed": bool(call["error"])}
            continue
        asked = list(_asked(request or []))
        goes_on = before and asked[: len(before)] == before
        yield from (turn for turn in asked[len(before) :] if turn["role"] == "user") if goes_on else asked
        before = asked
        if reply or not call["tool_calls"]:
            yield _turn("assistant", reply or call["error"] or "")


def _asked(request: Json) -> Iterator[dict[str, Json]]:
    """Makes turns from messages, or from their transcript."""
    if isinstance(request, list):
        yield from (_turn(each["role"], text_of(each), files_in([each])) for each in request)
        return
    text = request if isinstance(request, str) else abridged(request)
    parts = _ROLE.split(text)[1:] if _ROLE.match(text) else ["user", text]
    for role, said in zip(parts[::2], parts[1::2], strict=True):
        files = [{"media_type": media, "sha256": name} for media, name in _FILE.findall(said)]
        yield _turn(role, _FILE.sub("", said).strip("\n") if files else said, files)


def _turn(role: str, said: Json, files: Iterable[Json] = ()) -> dict[str, Json]:
    listed = list(files)
    return {"role": role, "text": abridged(said)} | ({"files": listed} if listed else {})
