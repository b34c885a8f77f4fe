"""`wf view`."""

import contextlib
import gc
import os
import threading

import click

from wf_defs.execution.page_address import DEFAULT_PORT, PORT_VARIABLE


@click.command("view", short_help="Read, compare and correct the project's rows in a browser.")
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
    from wf_defs.page.server import Server
    from wf_defs.spec.loading.root import find_root

    server = Server(find_root(), port)
    # A long list is many small objects, which the collector would go through again and again.
    gc.set_threshold(200_000)
    click.echo(f"Rows and answers: {server.link}")
    click.echo("Whoever has that link can read, correct and approve. Ctrl-C stops the page.", err=True)

    def stop_at_end_of_input() -> None:
        os.read(0, 1)
        server.stop()

    if until_input_ends:
        threading.Thread(target=stop_at_end_of_input, daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt):
        server.serve()
