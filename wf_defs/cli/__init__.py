"""The `wf` command. Each subcommand is a module with a click `command`, imported only when it is asked for."""

import atexit
import gc
import importlib
import os
import sys
from typing import Any

import click

from wf_resources.errors import UsageError, WfError

_SUMMARIES = {
    "init": "Write a starter project that runs with no key.",
    "check": "Find mistakes, without running anything.",
    "list": "List the pipelines, with their inputs and triggers.",
    "run": "Check a pipeline, then run it.",
    "resume": "Go on with a run that stopped.",
    "approve": "Answer a waiting run, and go on with it.",
    "runs": "List the runs, however they were started.",
    "show": "Show a run's result, or a step's prompts and replies.",
    "view": "Read, compare and correct the project's rows in a browser.",
    "report": "Write a run as one HTML page, to send to a colleague.",
    "diff": "List the rows that two runs answered differently.",
    "compare": "Try other prompts or models, and weigh accuracy against cost.",
    "correct": "Keep a person's answer for a row, for all later runs.",
    "spend": "Add up what was paid, also by runs that were cleaned.",
    "batches": "List or cancel the batches that are open at the vendors.",
    "store": "List the stores, or show, import or export the records of one.",
    "clean": "Drop old runs, and the answers that no remaining run used.",
    "ui": "Start the Dagster UI and the daemon, on localhost.",
    "worker": "Do steps of this project's runs, whoever started them.",
    "schema": "Print the JSON Schema of wf's files, for editors.",
}


class _Commands(click.Group):
    """It holds only the summaries, so that help and completion import no command."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, summary, rest = super().resolve_command(ctx, args)
        return name, summary and importlib.import_module(f"wf_defs.cli.{name}_command").command, rest


@click.group(
    cls=_Commands,
    commands=[click.Command(name, short_help=text) for name, text in _SUMMARIES.items()],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="dagster-wf", prog_name="wf")
def wf() -> None:
    """Runs LLM and coding-agent pipelines, written in YAML, as Dagster jobs."""


def main() -> None:
    # Imports and long lists make objects by the million, and the collector would go through them again and again.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        sys.exit(wf(prog_name="wf", standalone_mode=False))
    except click.Abort:
        sys.exit(130)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except WfError as error:
        click.echo(str(error), err=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        click.echo(f"{where}{error.strerror or error}.", err=True)
        sys.exit(1)
