"""`wf ui`."""

import os
import signal
import socket
import subprocess
import sys

import click

from wf_defs.cli.running import open_project
from wf_defs.execution import tags
from wf_defs.execution.page_address import DEFAULT_PORT, HOST, PORT_VARIABLE
from wf_resources.errors import UsageError
from wf_resources.storage.state import state_folder
from wf_resources.values import encode


@click.command("ui")
@click.option("--port", "-p", type=click.IntRange(1, 65535), default=3000, show_default=True)
def command(port: int) -> None:
    """Start the Dagster UI, the daemon that fires triggers, and the page of `wf view`, on localhost."""
    root = open_project().root
    from wf_defs.execution.instance import dagster_home, open_instance
    from wf_defs.execution.reaper import reap

    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise UsageError(f"Port {port} is not free ({error.strerror}). Choose another with --port.") from error
    with open_instance(root) as instance:
        reap(instance, root)
    folder = state_folder(root, "ui")
    location = {"module_name": tags.MODULE, "location_name": tags.LOCATION, "working_directory": str(root)}
    (folder / "workspace.yaml").write_bytes(encode({"load_from": [{"python_module": location}]}))
    os.environ.update(DAGSTER_HOME=str(dagster_home(root)), WF_PROJECT=str(root))
    click.echo(f"Starting the UI on http://{HOST}:{port}. Ctrl-C stops it.", err=True)
    _start_page(port)
    # Started in the project, Dagster would read .env itself, and let it win over the real environment.
    os.chdir(folder)
    # Dagster treats SIGTERM as it finds SIGINT treated, and a script's background job ignores that.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    arguments = ["dev", "--workspace", "workspace.yaml", "--host", HOST, "--port", str(port)]
    # Dagster would advise `dg dev`, which is not the command that the user typed.
    os.execv(sys.executable, [sys.executable, "-W", "ignore:Function `dev_command`", "-m", "dagster", *arguments])


def _start_page(taken: int) -> None:
    """Starts `wf view` in a process that waits for the end of a pipe, and so ends with this one."""
    wanted = os.environ.get(PORT_VARIABLE, "")
    port = int(wanted) if wanted.isdecimal() else DEFAULT_PORT
    try:
        probe = socket.create_server((HOST, 0 if port == taken else port))
    except (OSError, OverflowError):
        probe = socket.create_server((HOST, 0))
    with probe:
        os.environ[PORT_VARIABLE] = str(probe.getsockname()[1])
    reading, writing = os.pipe()
    os.set_inheritable(writing, True)
    subprocess.Popen([sys.executable, "-P", "-m", "wf_defs.cli", "view", "--until-input-ends"], stdin=reading)
    os.close(reading)
