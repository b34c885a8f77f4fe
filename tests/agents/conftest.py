import pytest

from tests.support.bench import Bench
from tests.support.needs import missing
from wf_resources.workspace.sandbox import landlock


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home folder, so that no test meets the developer's own settings or login."""
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    return folder


@pytest.fixture
def bench(tmp_path, home):
    if not landlock.version():
        missing("Landlock", "a Linux kernel of version 5.13 or later")
    return Bench(tmp_path / "a project")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each attempt on the bench starts a launcher and a command, and in a checkout dozens of git's."""
    for item in items:
        if "bench" in item.fixturenames:
            item.add_marker("slow")
