import gc

import pytest
from hypothesis import HealthCheck, settings

from tests.support.project import Folder

pytest_plugins = ["tests.support.browser", "tests.support.runs", "tests.support.servers"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


_STARTING_SOMETHING = {"wf", "instance", "postgres_server", "mysql_server", "mongodb_server", "redis_url"}


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the tests import lives to the end, and the garbage collector would go through it again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    for item in items:
        if not _STARTING_SOMETHING.isdisjoint(item.fixturenames):
            item.add_marker("slow")


@pytest.fixture
def server():
    """An OpenAI-compatible server on loopback."""
    from tests.support.chat_server import ChatServer

    with ChatServer() as running:
        yield running


@pytest.fixture
def folder(tmp_path):
    """An empty project."""
    root = tmp_path / "a project"
    root.mkdir()
    made = Folder(root)
    yield made
    made.close()


@pytest.fixture
def project(folder, server):
    """A project whose default provider, `main`, is the test server."""
    folder.env["TEST_API_KEY"] = server.key
    folder.main = {"type": "openai", "base_url": server.url, "api_key": "${TEST_API_KEY}", "model": "test"}
    folder.configure(providers={"main": folder.main})
    return folder


@pytest.fixture
def jobs(wf):
    """`wf`'s pipelines, run as Dagster's own commands run them."""
    from dagster import DagsterInstance

    from tests.support.jobs import Jobs

    with DagsterInstance.get() as instance:
        yield Jobs(wf.root, instance)
