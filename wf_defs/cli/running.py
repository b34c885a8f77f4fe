"""What `wf run`, `wf resume` and `wf approve` share."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn, TextIO

from wf_defs.cli.printing import say
from wf_defs.cli.progress import Display
from wf_defs.cli.summary import print_ending, print_output
from wf_defs.engine.runs.options import Resume
from wf_defs.engine.runs.result import Result
from wf_defs.engine.runs.storage import open_storage
from wf_defs.execution.launch import resume
from wf_defs.spec.loading.root import find_root
from wf_defs.spec.project import Project, load_project
from wf_defs.steps.functions.user_code import FUNCTION_THREAD
from wf_resources.errors import UsageError, WfError
from wf_resources.secrets import read_dotenv

_EXIT_STATUS = {"succeeded": 0, "waiting": 3, "canceled": 130}
_WORST_FIRST = (130, 2, 1, 3, 0)


def open_project() -> Project:
    """The project, with its .env in the environment for the functions and libraries that a run calls."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    root = find_root()
    os.environ.update({**read_dotenv(root), **os.environ})
    return load_project(root)


def go_on(request: Resume, *, as_json: bool, verbose: bool, detach: bool = False) -> NoReturn:
    project = open_project()
    follow(project, [partial(resume, project, request, verbose=verbose, detach=detach)], as_json, verbose)


def follow(
    project: Project,
    launches: Sequence[Callable[[Display], str]],
    as_json: bool,
    verbose: bool,
    *,
    as_list: bool = False,
) -> NoReturn:
    """Shows the runs that are launched in turn, prints their results, and exits with the worst status."""
    live = sys.stderr.isatty() and not verbose and os.environ.get("TERM") != "dumb"
    ended: list[str] = []
    exits: set[int] = set()
    with _take_stdout() as stdout:
        for launch in launches:
            try:
                with Display(live=live).showing() as display:
                    run_id = launch(display)
            except (WfError, KeyboardInterrupt) as error:
                if not as_list:
                    raise
                # One partition may lack its file, and the others can still be done.
                exits.add(2 if isinstance(error, UsageError) else 1 if isinstance(error, WfError) else 130)
                say(f"Error: {error}" if isinstance(error, WfError) else "Stopped.", sys.stderr)
            else:
                with contextlib.suppress(OSError):
                    sys.stdout.flush()
                with open_storage(project.root) as storage:
                    result = Result(storage, storage.journal.run(run_id))
                    if as_list:
                        say(f"Partition {result.run.partition}:", sys.stderr)
                    print_ending(result, sys.stderr)
                    if as_json:
                        stdout.buffer.write((b"," if ended else b"[") * as_list)
                        stdout.buffer.writelines(result.as_json())
                    else:
                        print_output(result, stdout)
                ended.append(result.run.status)
                exits.add(_EXIT_STATUS.get(result.run.status, 1))
            if 130 in exits:
                break
        if as_json:
            stdout.buffer.write((b"]" if ended else b"[]") * as_list + b"\n")
    if as_list:
        say(f"Partitions that succeeded: {ended.count('succeeded'):,} of {len(launches):,}.", sys.stderr)
    status = min(exits, key=_WORST_FIRST.index)
    if {"canceled", "timed_out"} & {*ended} or any(t.name == FUNCTION_THREAD for t in threading.enumerate()):
        # A function that was cut short may have threads of its own, which an orderly exit would wait for.
        os._exit(status)
    sys.exit(status)


def _take_stdout() -> TextIO:
    """Keeps stdout for the result. What the project's code prints goes to stderr, also after the run has ended."""
    stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace")
    os.dup2(2, 1)
    return stdout
