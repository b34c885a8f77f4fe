"""The last release, as a peer."""

import compileall
import subprocess
from pathlib import Path

from benchmarks.tickets import require

EARLIER = "aff60e7"


def unpack_earlier(folder: Path) -> None:
    """Its two packages, for PYTHONPATH."""
    command = ["git", "archive", EARLIER, "wf_defs", "wf_resources"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True)
    require(not archive.returncode, f"It needs commit {EARLIER}. Fetch the repository's history.")
    folder.mkdir(exist_ok=True)
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    compileall.compile_dir(folder, quiet=2)
