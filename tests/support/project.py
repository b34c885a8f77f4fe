"""A throwaway project, driven through the real commands."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

BIN = Path(sys.executable).parent


def wait_for(condition, seconds=120):
    """Polls until the condition gives something true, and returns that."""
    give_up = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > give_up:
            raise AssertionError(f"still false after {seconds} s")
        time.sleep(0.02)
    return found


def statuses(result):
    return {name: step["status"] for name, step in result["steps"].items()}


class Folder:
    """A project's folder, and the processes started in it."""

    def __init__(self, root):
        self.root = root
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("WF_", "DAGSTER_"))}
        self.env["PATH"] = os.pathsep.join([str(BIN), os.environ["PATH"]])
        self._processes = []
        self.configure()

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).removeprefix("\n").encode()
        path.write_bytes(content)
        return path

    def configure(self, **settings):
        self.write("wf.yaml", json.dumps(settings, indent=2))

    def pipeline(self, text, name="main"):
        return self.write(f"pipelines/{name}.yaml", text)

    def execute(self, *argv, exits=0):
        """Runs a command to its end. `exits=None` accepts any status."""
        done = subprocess.run(
            argv, cwd=self.root, env=self.env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
        done.output = done.stdout + done.stderr
        assert exits in (None, done.returncode), f"exit status {done.returncode}\n{done.output[-4000:]}"
        return done

    def wf(self, *args, exits=0):
        done = self.execute("wf", *args, exits=exits)
        assert "Traceback (most recent" not in done.output, done.output[-4000:]
        return done

    def json(self, *args, exits=0):
        return json.loads(self.wf(*args, "--json", exits=exits).stdout)

    def run(self, *args, exits=0):
        return self.json("run", "main", *args, exits=exits)

    def start(self, *argv):
        """Starts a command in a process group of its own. Its output goes to the file `process.log`."""
        log = self.root.parent / f"process-{len(self._processes)}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                argv,
                cwd=self.root,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        process.log = log
        self._processes.append(process)
        return process

    def close(self):
        for process in self._processes:
            if process.poll() is None:
                process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(20)
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
