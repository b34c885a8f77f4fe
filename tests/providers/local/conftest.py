import pytest

from wf_resources.providers.local.provider import LocalProvider
from wf_resources.secrets import Secrets


class Observer:
    def __init__(self):
        self.admitted, self.news, self.warnings = 0, [], []

    def admit(self):
        self.admitted += 1

    def waiting(self, reason, seconds):
        self.news.append(reason)

    def warn(self, message):
        self.warnings.append(message)


@pytest.fixture
def observer():
    return Observer()


@pytest.fixture
async def local(tmp_path):
    """Makes providers whose project is `tmp_path`, and closes them."""
    made = []

    def make(**settings):
        made.append(
            LocalProvider("small", LocalProvider.Settings(type="local", **settings), Secrets(tmp_path), tmp_path)
        )
        return made[-1]

    yield make
    for provider in made:
        await provider.close()
