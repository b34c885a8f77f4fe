"""Programs that some tests need."""

import os
import shutil

import pytest


def missing(what, install):
    """CI installs everything, so there a gap is a failure."""
    message = f"{what} is missing; install it with: {install}"
    if os.environ.get("CI"):
        pytest.fail(message)
    pytest.skip(message)


def program(name, install):
    return shutil.which(name) or missing(name, install)
