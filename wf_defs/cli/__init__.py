"""The `wf` command. Each subcommand is a module with a click `command`, imported only when it is asked for."""

import importlib
import os
import sys

import click

COMMANDS = (
    *("init", "check", "list", "run", "resume", "approve", "runs", "show"),
    *("view", "report", "diff", "compare", "correct"),
    *("spend", "batches", "store", "clean", "ui", "worker", "schema"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"wf_defs.cli.{cmd_name}_command").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dagster-wf", prog_name="wf")
def wf() -> None:
    """Runs LLM and coding-agent pipelines, written in YAML, as Dagster jobs."""


def main() -> None:
    from wf_resources.errors import UsageError, WfError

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
