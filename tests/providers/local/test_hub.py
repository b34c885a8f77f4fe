"""Downloads, from a stand-in for the hub on loopback."""

import hashlib
import json
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

pytestmark = pytest.mark.slow

COMMIT = "a" * 40
FETCH = """
import pathlib, sys
from wf_resources.errors import ProviderUnusable
from wf_resources.providers.local.files import gguf_path
for model in sys.argv[1:]:
    try:
        print("size", gguf_path(model, pathlib.Path(), print).stat().st_size)
    except ProviderUnusable as error:
        print(error)
"""


class Hub(BaseHTTPRequestHandler):
    """Has one repository, `some/model`. A file named `stalled.gguf` never arrives."""

    def do_HEAD(self):
        files = self.server.files
        name = self.path.rpartition("/")[2]
        listing = {"id": "some/model", "sha": COMMIT, "siblings": [{"rfilename": file} for file in files]}
        body = json.dumps(listing).encode() if self.path.startswith("/api/") else files.get(name, b"")
        self.server.asked.append(name)
        if "/some/model" in self.path:
            self.send_response(200)
        else:
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.end_headers()
        return body

    def do_GET(self):
        body = self.do_HEAD()
        if self.path.endswith("stalled.gguf"):
            self.server.stalled.set()
            self.server.over.wait()
        else:
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(folder, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.asked, server.stalled, server.over = {}, [], threading.Event(), threading.Event()
        folder.env = {name: value for name, value in folder.env.items() if not name.startswith("HF_")}
        folder.env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "XDG_CACHE_HOME": str(tmp_path)}
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.over.set()
        server.shutdown()


def fetch(folder, *models):
    return folder.execute(sys.executable, "-c", FETCH, *models)


def test_a_download_shows_progress_and_is_then_used_offline(folder, hub):
    hub.files = {"q8.gguf": bytes(21_000_000)}
    first = fetch(folder, "some/model/q8.gguf")
    assert "Downloading some/model: 0% of 21 MB" in first.stdout
    assert first.stdout.endswith("100% of 21 MB\nsize 21000000\n")
    assert first.stderr == ""
    hub.asked.clear()
    assert fetch(folder, "some/model/q8.gguf").stdout == "size 21000000\n"
    assert hub.asked == []


def test_another_architecture_is_refused_before_its_weights_are_fetched(folder, hub):
    hub.files = {"config.json": b'{"model_type": "t5"}', "model.safetensors": b"weights"}
    assert "the architecture t5" in fetch(folder, "some/model").stdout
    assert "model.safetensors" not in hub.asked


def test_a_wrong_name_says_what_to_write(folder, hub):
    hub.files = {"q8.gguf": b"", "README.md": b""}
    said = fetch(folder, "some/model", "no/such").stdout
    assert "Name a .gguf file in it: some/model/q8.gguf." in said
    assert '"no/such" is neither on disk nor on the Hugging Face hub' in said


def test_with_no_network_the_message_offers_a_file(folder, hub):
    folder.env["HF_HUB_OFFLINE"] = "1"
    assert "cannot be downloaded" in fetch(folder, "some/model").stdout


def test_ctrl_c_ends_a_run_whose_download_never_would(folder, hub):
    hub.files = {"stalled.gguf": b"weights"}
    folder.env["HF_HUB_DOWNLOAD_TIMEOUT"] = "600"
    folder.configure(providers={"small": {"type": "local", "model": "some/model/stalled.gguf"}})
    folder.pipeline("steps: [{id: ask, prompt: Hello}]")
    process = folder.start("wf", "run", "main")
    assert hub.stalled.wait(120), process.log.read_text()
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    assert "Traceback" not in process.log.read_text()
