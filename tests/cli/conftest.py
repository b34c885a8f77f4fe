import pytest
from click.testing import CliRunner

from wf_defs.cli import wf as commands


@pytest.fixture
def cli(folder, monkeypatch):
    """Runs a command that starts no run in this process, and gives what it printed. Its errors are raised."""
    monkeypatch.chdir(folder.root)
    monkeypatch.delenv("WF_PROJECT", raising=False)
    return lambda *args: CliRunner().invoke(commands, args, catch_exceptions=False, standalone_mode=False).stdout
