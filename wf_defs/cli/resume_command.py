"""`wf resume`."""

import click

from wf_defs.cli.options import detach_option, json_option, run_argument, verbose_option
from wf_defs.cli.running import go_on
from wf_defs.engine.runs.options import Resume


@click.command("resume")
@run_argument
@click.option("--from", "from_step", metavar="STEP", help="Do this step and those after it afresh.")
@detach_option
@json_option
@verbose_option
def command(run: str, from_step: str | None, detach: bool, as_json: bool, verbose: bool) -> None:
    """Go on with a run that stopped (default: the latest). Finished work is not done again."""
    go_on(Resume(run, from_step=from_step), as_json=as_json, verbose=verbose, detach=detach)
