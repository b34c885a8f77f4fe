"""Where the served page is found. Dagster's metadata links to it."""

import os
from urllib.parse import urlencode

HOST, DEFAULT_PORT = "127.0.0.1", 3001
PORT_VARIABLE = "WF_VIEW_PORT"


def rows_url(run_id: str, step: str, token: str) -> str:
    """Whoever can read it in the UI can also launch any run there, so the token gives them nothing more."""
    place = urlencode({"run": run_id, "step": step, "token": token})
    return f"http://{HOST}:{os.environ.get(PORT_VARIABLE) or DEFAULT_PORT}/#{place}"
