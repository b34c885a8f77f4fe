"""`wf show`."""

import itertools
import shlex
import textwrap
from collections.abc import Iterator
from pathlib import Path

import click

from wf_defs.cli.options import json_option, run_argument
from wf_defs.cli.printing import count, print_json, print_pieces, say
from wf_defs.cli.summary import as_text, describe_usage, print_ending, print_output
from wf_defs.engine.items.row_names import describe_item
from wf_defs.engine.runs.result import Result, no_such_step
from wf_defs.engine.runs.storage import open_storage
from wf_defs.page.conversation import tool_exchange
from wf_defs.spec.loading.root import find_root
from wf_resources.values import encode, encode_in_pieces

_ATTEMPTS_SHOWN = 10
_CHARACTERS_SHOWN = 20_000


@click.command("show")
@run_argument
@click.argument("step", required=False)
@click.option("--item", type=click.IntRange(0), metavar="N", help="Only this item's attempts, counting from 0.")
@click.option("--failed", is_flag=True, help="List the step's items that failed or wait, each with its cause.")
@click.option("--events", is_flag=True, help="Print the run's events, one JSON object a line.")
@click.option("--rows", is_flag=True, help="List the step's items beside their answers.")
@click.option(
    "--where", metavar="EXPRESSION", help="Only rows for which this holds. `item` is the row with its answer."
)
@click.option("--export", type=click.Path(dir_okay=False, path_type=Path), help="Write the rows to a file to edit.")
@json_option
def command(
    run: str,
    step: str | None,
    item: int | None,
    failed: bool,
    events: bool,
    rows: bool,
    where: str | None,
    export: Path | None,
    as_json: bool,
) -> None:
    """Show a run's result (default: the latest), or one step with its prompts and replies."""
    rows = rows or where is not None or export is not None
    if (item is not None or failed or rows) and step is None:
        option = "--rows" if rows else "--failed" if failed else "--item N"
        raise click.UsageError(f"{option.split()[0]} needs a step: wf show RUN STEP {option}")
    root = find_root()
    with open_storage(root) as storage:
        result = Result(storage, storage.journal.find_run(run, previews=True))
        if step is not None and step not in result.steps:
            raise no_such_step(step, result.steps)
        if events:
            for event in storage.journal.events(result.run.id):
                if step in (None, event.get("step")):
                    print_json(event)
        elif step and rows:
            from wf_defs.cli.rows import show_rows
            from wf_defs.review.sheet import Sheet

            sheet = Sheet(root, result, step)
            show_rows(sheet, where=where, item=item, failed=failed, export_to=export, as_json=as_json)
        elif step and failed:
            _print_unfinished(result, step, as_json)
        elif step and as_json:
            print_pieces(_step_as_json(result, step, item))
        elif step:
            _print_step(result, step, item)
        elif as_json:
            print_pieces(result.as_json())
        else:
            _print_run(result)


def _step_as_json(result: Result, step: str, item: int | None) -> Iterator[bytes]:
    yield b'{"attempts":['
    for number, attempt in enumerate(result.attempts(step, item)):
        yield b"," * bool(number) + encode(attempt)
    pieces = encode_in_pieces(result.step(step))
    yield b"]," + next(pieces)[1:]
    yield from pieces


def _print_unfinished(result: Result, step: str, as_json: bool) -> None:
    key = result.steps[step].row_key
    lasts = result.unfinished(step)
    if as_json:
        shown = ("item", "context", "error", "waiting", "steps")
        print_json([{name: last[name] for name in shown} for last in lasts])
        return
    last = None
    for last in lasts:
        which = describe_item(last["item"], last["context"].get("item"), key) if last["item"] is not None else None
        say(f"{f'item {which}' if which else step}: {last['error'] or last['waiting']}")
    if last is None:
        say("No item has failed, and none waits.")


def _print_run(result: Result) -> None:
    say(f"{result.run.pipeline}, run {result.run.id}")
    width = max(map(len, result.steps))
    for name, record in result.steps.items():
        took = f"{record.duration_s:6.1f} s" if record.status in ("succeeded", "failed") else ""
        usage = result.usage(name)
        spent = describe_usage(usage) if usage.calls or usage.reused else ""
        said = "; ".join(filter(None, [_describe_counts(record.counts), spent]))
        say(f"  {name:{width}}  {record.status:9} {took if record.duration_s else ' ' * len(took)}  {said}".rstrip())
    print_ending(result)
    print_output(result)


def _describe_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{number:,} {status.replace('_', ' ')}" for status, number in counts.items())


def _print_step(result: Result, name: str, item: int | None) -> None:
    def section(title: str, value: object) -> None:
        if value is not None:
            text = as_text(value)
            cut = text[:_CHARACTERS_SHOWN] + "\n… (--json has it all)" * (len(text) > _CHARACTERS_SHOWN)
            say(f"  {title}:\n{textwrap.indent(cut, '    ')}")

    record, attempt_count = result.steps[name], result.attempt_count(name)
    say(f"{name}: {record.status}, {count(attempt_count, 'attempt')} in {record.duration_s:.1f} s")
    section("items", _describe_counts(record.counts) or None)
    section("error", record.error)
    attempts = result.attempts(name, item)
    if item is not None and next(result.attempts(name, item), None) is None:
        say(f"Item {item} has no attempt. Items count from 0, and only a step with `for_each` has them.")
    if item is None and attempt_count > _ATTEMPTS_SHOWN:
        failed = (attempt for attempt in result.attempts(name) if attempt["error"] or attempt["waiting"])
        shown = list(itertools.islice(failed, _ATTEMPTS_SHOWN))
        say(f"These are the first {'that failed or wait' if shown else 'few'}. --item N shows an item's, --json all.")
        attempts = iter(shown) if shown else itertools.islice(attempts, _ATTEMPTS_SHOWN)
    for attempt in attempts:
        where = "".join(f", {key} {attempt[key]}" for key in ("round", "item") if attempt[key] is not None)
        where += "".join(f".{index}" for index in attempt["inner_items"]) + " before rows were moved" * attempt["moved"]
        reused = f", reused from run {attempt['reused_from'][:8]}" if attempt["reused_from"] else ""
        inner = f' of "{attempt["step"]}"' * (attempt["step"] != name)
        resent = f", {count(attempt['resent'], 'request')} sent again" if attempt["resent"] else ""
        say(f"\nAttempt {attempt['number']}{inner}{where}{reused}{resent}")
        section("command", _describe_command(attempt["invocation"]))
        section("steps", attempt["steps"] and ", ".join(map(" ".join, attempt["steps"].items())))
        section("prompt", attempt["prompt"])
        for call in attempt["calls"]:
            if call["kind"] == "tool":
                given, gives = tool_exchange(call)
                section(f"tool {call['name']} is given", given)
                section("and gives", gives)
            elif not attempt["prompt"]:
                request = call["request"]
                section("asked", request[-1]["content"] if isinstance(request, list) else request)
                section("answered", call["reply"])
        for key in ("reply", "error", "waiting"):
            section(key, attempt[key])
        if attempt["output"] != attempt["reply"]:
            section("output", attempt["output"])


def _describe_command(invocation: object) -> str | None:
    match invocation:
        case {"command": argv, "folder": folder, "exit_status": status, "duration_s": seconds, "stderr": stderr}:
            ending = "no exit status" if status is None else f"exit status {status}"
            return f"{shlex.join(argv)}\nin {folder}\n{ending} after {seconds:.1f} s\n{stderr}".rstrip()
    return None
