"""The options and arguments that several commands take."""

import click

from wf_defs.spec.loading.root import find_root
from wf_resources.errors import WfError


def complete_pipeline(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    from wf_defs.spec.project import Project

    try:
        return [name for name in Project(find_root()).names() if name.startswith(incomplete)]
    except (WfError, OSError):
        return []


def by_name(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter(f"write each as {param.metavar}.")
    return {name.strip(): text for name, _, text in (pair.partition("=") for pair in pairs)}


pipeline_argument = click.argument("pipeline", shell_complete=complete_pipeline)
run_argument = click.argument("run", default="latest")
input_option = click.option(
    "--input", "-i", "given", multiple=True, callback=by_name, metavar="NAME=VALUE", help="An input of the pipeline."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else, on stdout.")
detach_option = click.option(
    "--detach", is_flag=True, help="Do not wait for batches: exit with 3, for `wf resume` to collect."
)
verbose_option = click.option("--verbose", "-v", is_flag=True, help="Show Dagster's debug log.")
