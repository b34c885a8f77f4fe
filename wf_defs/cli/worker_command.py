"""`wf worker`."""

import click

command = click.Command("worker")
