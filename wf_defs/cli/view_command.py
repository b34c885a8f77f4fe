"""`wf view`."""

import contextlib
import os
import threading

import click

from wf_defs.execution.page_address import DEFAULT_PORT, PORT_VARIABLE
from wf_defs.page.server import Server
from wf_defs.spec.loading.root import find_root


@click.command("view")
@click.option(
    "--port",
    "-p",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    envvar=PORT_VARIABLE,
    show_default=True,
    help="0 takes a free one.",
)
@click.option("--until-input-ends", is_flag=True, hidden=True)
def command(port: int, until_input_ends: bool) -> None:
    """Serve a page for the project's runs and rows, on localhost. Open the link that it prints."""
    server = Server(find_root(), port)
    click.echo(f"Rows and answers: {server.link}")
    click.echo("Whoever has that link can read, correct and approve. Ctrl-C stops the page.", err=True)

    def stop_at_end_of_input() -> None:
        os.read(0, 1)
        server.stop()

    if until_input_ends:
        threading.Thread(target=stop_at_end_of_input, daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt):
        server.serve()
