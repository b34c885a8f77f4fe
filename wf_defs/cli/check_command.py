"""`wf check`."""

import click

from wf_defs.cli.options import complete_pipeline
from wf_defs.cli.printing import count
from wf_defs.execution import tracing
from wf_defs.spec.loading.document import in_order
from wf_defs.spec.loading.root import find_root
from wf_defs.spec.project import Project


@click.command("check")
@click.argument("pipelines", nargs=-1, metavar="[PIPELINE]...", shell_complete=complete_pipeline)
def command(pipelines: tuple[str, ...]) -> None:
    """Find the mistakes in wf.yaml and in pipelines (default: all), without running anything."""
    project = Project(find_root())
    names = list(dict.fromkeys(pipelines)) or project.names()
    mistakes = in_order([*project.config_mistakes, *(each for name in names for each in project.mistakes(name))])
    if problem := tracing.problem():
        click.echo(f"warning: No trace will be sent: {problem}")
    for mistake in mistakes:
        click.echo(mistake)
    if mistakes:
        click.echo(f"{count(len(mistakes), 'mistake')}.", err=True)
        raise click.exceptions.Exit(2)
    click.echo(f"No mistakes in {count(len(names), 'pipeline')}.")
