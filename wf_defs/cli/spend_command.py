"""`wf spend`."""

from datetime import datetime
from typing import Literal, get_args

import click

from wf_defs.cli.options import json_option
from wf_defs.cli.printing import price, print_json, print_table
from wf_defs.engine.runs.storage import open_storage
from wf_defs.spec.loading.root import find_root
from wf_resources.journal.records import Usage

_By = Literal["pipeline", "model", "day"]
_FIGURES = ("calls", "input_tokens", "output_tokens")


@click.command("spend")
@click.option("--by", type=click.Choice(get_args(_By)), default="pipeline", show_default=True, help="What a line sums.")
@click.option(
    "--since",
    type=click.DateTime(["%Y-%m-%d", "%Y-%m"]),
    metavar="DATE",
    help="The first day that counts, in UTC, such as 2026-12-01.",
)
@json_option
def command(by: _By, since: datetime | None, as_json: bool) -> None:
    """Add up what was paid, also by runs that were cleaned."""
    with open_storage(find_root()) as storage:
        sums = dict(sorted(storage.journal.ledger.sums(by, since.date().isoformat() if since else "").items()))
    if as_json:
        print_json([_as_json(name, usage) for name, usage in sums.items()])
    elif sums:
        _print_table(by, sums)
    else:
        click.echo("No call was made in that time." if since else "No call was made yet.")


def _as_json(name: str, usage: Usage) -> dict[str, object]:
    cost = usage.cost_usd and round(usage.cost_usd, 10)
    line = {"name": name, **{figure: getattr(usage, figure) for figure in _FIGURES}, "cost_usd": cost}
    # A sum that leaves calls out must not pass for the whole.
    return {**line, "unpriced_calls": usage.unpriced_calls} if cost is not None and usage.unpriced_calls else line


def _print_table(by: str, sums: dict[str, Usage]) -> None:
    def line(name: str, usage: Usage) -> list[str]:
        cost = price(usage.cost_usd, usage.unpriced_calls) or "no price"
        return [name, *(f"{getattr(usage, figure):,}" for figure in _FIGURES), cost]

    total = Usage()
    for usage in sums.values():
        total.add(usage)
    lines = [line(name, usage) for name, usage in (*sums.items(), ("Total", total))]
    print_table([by.upper(), "CALLS", "TOKENS IN", "TOKENS OUT", "COST"], lines)
