"""Runs on two workers. All in one module, since they share one cluster."""

import json
import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psycopg2
import pytest
import redis
import s3fs

from tests.support.chat_server import Response
from tests.support.project import statuses, wait_for
from tests.support.servers import PASSWORD

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]


def echoes(count):
    return [f"echo: question {number}" for number in range(count)]


def test_a_pipeline_runs_with_no_shared_folder_and_is_reused(cluster):
    cluster.configure({"stores": {"notes": {"key": "id"}}})
    cluster.home.write("rows.jsonl", "".join(f'{{"id": {n}, "text": "a\\u0000{n}"}}\n' for n in range(60)))
    cluster.write("place.py", "import os\ndef where(_): return os.path.dirname(__file__)\n")
    cluster.pipeline("""
        steps:
          - {id: rows, read: rows.jsonl}
          - {id: ask, for_each: steps.rows.output, prompt: "{{ item.text }}", merge: reply, save_to: notes}
          - {id: save, write: out.json}
          - {id: place, python: "place:where"}
          - id: again
            repeat: {max: 2, until: round == 2, steps: [{id: count, template: "{{ stores.notes.data | length }}"}]}
    """)
    result = cluster.run(fresh=False)
    assert (result["status"], result["output"]) == ("succeeded", 60), result["errors"]
    assert result["steps"]["place"]["output"] in [str(folder.root) for folder in cluster.workers]
    assert result["steps"]["ask"]["artifact"]["uri"].startswith("s3://artifacts/wf/")
    saved = json.loads((cluster.home.root / "out.json").read_text())
    assert [row["reply"] for row in saved] == [f"echo: a\0{n}" for n in range(60)]
    cluster.worker_that_logged(f"{result['run_id'][:8]} of main: 30 items of step ask")

    elsewhere = cluster.folders[1]
    assert elsewhere.json("show", "latest", "ask", "--item", "7")["attempts"][0]["prompt"] == "a\x007"
    assert cluster.run(fresh=False)["usage"]["reused"] == len(cluster.server.calls) == 60
