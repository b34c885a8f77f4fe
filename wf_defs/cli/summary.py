"""A result in words."""

import textwrap
from typing import TextIO

from wf_defs.cli.printing import count, say
from wf_defs.engine.runs.result import Result
from wf_defs.engine.steps.progress import cost, dollars
from wf_resources.journal.records import Usage
from wf_resources.values import Json, encode

_SHOWN_BYTES = 20_000
_PROMPT_CHARACTERS = 600
_QUESTIONS_SHOWN = 10


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else encode(value, indent=2).decode()


def describe_usage(usage: Usage) -> str:
    parts = [count(usage.calls, "call")]
    if usage.tokens:
        parts.append(f"{usage.input_tokens:,} tokens in and {usage.output_tokens:,} out")
    if usage.cached_tokens:
        parts.append(f"{usage.cached_tokens:,} of them cached")
    if usage.cost_usd:
        parts.append(cost(usage))
    if usage.resent:
        parts.append(f"{count(usage.resent, 'request')} sent again")
    text = ", ".join(parts)
    if usage.reused:
        saved = f"{usage.saved_tokens:,} tokens" + (f" and {dollars(usage.saved_usd)}" if usage.saved_usd else "")
        text += f"; {count(usage.reused, 'answer')} reused, which saved {saved}"
    return text


def print_ending(result: Result, file: TextIO | None = None) -> None:
    """How the run went, what it cost, and what to do next."""
    run, short = result.run, result.run.id[:8]
    for kind, notes in (("Warning", result.warnings), ("Error", result.errors)):
        for note in notes:
            say(f"{kind}{f' in {step}' if (step := note['step']) else ''}: {note['message']}", file)
    for step, summary in result.notes.items():
        say(f"{step}: {summary}", file)
    verb = "succeeded: " if run.status == "succeeded" else ""
    say(f"{'Preview' if run.preview else 'Run'} {short} {verb}{result.message}.", file)
    if (usage := result.usage()).calls or usage.reused:
        say(f"{'Estimate' if run.preview else 'Usage'}: {describe_usage(usage)}.", file)
    if run.status == "waiting":
        _print_questions(result, file)
    elif run.status not in ("succeeded", "running") and not run.preview:
        say(f"Finished work is kept. Go on with `wf resume {short}`.", file)
    _print_batches(result, file)


def _print_batches(result: Result, file: TextIO | None) -> None:
    short = result.run.id[:8]
    for name, record in result.steps.items():
        if record.status == "waiting" and record.batches:
            say(f'Step "{name}" waits for {record.waits_for}.', file)
    awaited = {batch for record in result.records.values() for batch in record.batches}
    still_open = result.storage.journal.batches.batches(only_open=True)
    if any(batch.run_id == result.run.id or batch.id in awaited for batch in still_open):
        ways = f"`wf resume {short}` collects them, and `wf batches {short} --cancel` cancels them."
        say(f"Its batches go on at the vendor. {ways}", file)


def _print_questions(result: Result, file: TextIO | None) -> None:
    gates, short = result.gates(), result.run.id[:8]
    for gate in gates[:_QUESTIONS_SHOWN]:
        whose = "" if gate.item is None else f" about item {gate.item}"
        say(f'Step "{gate.name}" asks{whose}: {gate.question}', file)
    if len(gates) > _QUESTIONS_SHOWN:
        say(f"{len(gates) - _QUESTIONS_SHOWN:,} more wait. `wf show {short} STEP --item N` shows one's question.", file)
    has_items, has_own = (any((gate.item is None) == own for gate in gates) for own in (False, True))
    approve = f"wf approve {short}{' --step ID' * (has_own and len(gates) > 1)}"
    if gates:
        one = " `--item N` answers for one item." * has_items
        say(f"Answer with `{approve}`, or `{approve} --reject`.{one}", file)


def print_output(result: Result, file: TextIO | None = None) -> None:
    """The output on stdout, or where to find it if it is large."""
    run, ref = result.run, result.run.output
    if run.preview:
        _print_first_prompts(result, file)
    elif ref:
        writers = [name for name, step in run.outline.items() if step["kind"] == "write"]
        if ref["size"] > _SHOWN_BYTES:
            say(f"The output is in {result.uri(ref)}; `wf show {run.id[:8]} --json` prints it.", file)
        elif ref in map(result.artifact, writers) and isinstance(path := result.load(ref), str):
            say(f"The result is in {path}", file)
        else:
            say(as_text(result.load(ref)), file)


def _print_first_prompts(result: Result, file: TextIO | None) -> None:
    for name, step in result.run.outline.items():
        if step["kind"] == "prompt" and (first := next(result.attempts(name), None)) and first["prompt"]:
            prompt = first["prompt"]
            cut = "…" + prompt[-_PROMPT_CHARACTERS:] if len(prompt) > _PROMPT_CHARACTERS else prompt
            say(f"\n{name}: {describe_usage(result.usage(name))}. The first prompt:", file)
            say(textwrap.indent(cut, "  "), file)
