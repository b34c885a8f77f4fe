"""A wheel, installed outside the checkout with no extras, is a whole product."""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from tests.support.project import wait_for
from tests.support.servers import free_port

ROOT = Path(__file__).parents[1]


def jobs_served(port):
    query = {"query": "{ repositoriesOrError { ... on RepositoryConnection { nodes { jobs { name } } } } }"}
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/graphql", json.dumps(query).encode(), {"Content-Type": "application/json"}
    )
    try:
        with urllib.request.urlopen(request, timeout=30) as response:
            repositories = json.load(response)["data"]["repositoriesOrError"]["nodes"]
    except OSError:
        return []
    return [job["name"] for repository in repositories for job in repository["jobs"]]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_wheel_starts_a_project_runs_it_and_serves_it(folder, tmp_path):
    def uv(*arguments):
        subprocess.run([ROOT / "bin/uv", "--quiet", *arguments], cwd=tmp_path, check=True)

    uv("build", "--wheel", "--out-dir", "dist", ROOT)
    uv("venv", "--python", sys.executable, "env")
    uv("pip", "install", "--python", "env", *(tmp_path / "dist").glob("*.whl"))
    folder.env["PATH"] = os.pathsep.join([str(tmp_path / "env/bin"), os.defpath])
    (folder.root / "wf.yaml").unlink()

    folder.wf("init")
    assert "out/reviews.trial.csv" in folder.wf("run", "reviews", "--limit", "2").stdout
    assert "positive" in (folder.root / "out/reviews.trial.csv").read_text()
    folder.wf("report", "-o", "report.html")

    port = free_port()
    folder.start("dagster", "dev", "--port", str(port))
    wait_for(lambda: "reviews" in jobs_served(port), 180)
