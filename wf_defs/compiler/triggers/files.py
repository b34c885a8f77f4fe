"""`files`: a sensor that starts one run for each version of each file.

A file counts as started only once wf has seen its run. Until Dagster has one, it is asked for under the same run key,
so a daemon that dies at any point neither loses nor repeats one.
"""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import dagster as dg

from wf_defs.compiler.triggers.common import (
    TRIGGER_TAG,
    cursor_of,
    inputs_of,
    polling_sensor,
    read_cursor,
    runs_going_on,
)
from wf_defs.compiler.triggers.inbox import Arrival, arrivals, is_being_written
from wf_defs.compiler.triggers.started import StartedFiles
from wf_defs.execution.tags import RUN, STATUS
from wf_defs.spec.pipeline import FilesTrigger
from wf_resources.sources.base import Warn
from wf_resources.values import Json, digest

QUIET_S = 10
"""How long a file must be seen unchanged. This machine's clock measures it: a file's own time can be anything."""
MOST_RUNS = 10
"""Of one pipeline's files, queued or running."""
RETRY_S = 30
"""The pause after a run that failed to start. It doubles each time."""
_LONGEST_PAUSE_S = 3600
_MOST_WATCHED = 6 * MOST_RUNS
_RETRY_TAG = ".dagster/wf_file"

_Wanted = dict[str, tuple[Arrival, dict[str, Json]]]
"""By run key, oldest first: a file and the inputs of its run."""


def files_sensor(triggers: Sequence[FilesTrigger], job: dg.JobDefinition, root: Path) -> dg.SensorDefinition:
    """One sensor serves all of a pipeline's `files` triggers, so that an edit of them starts no file again."""
    name = f"{job.name}__files"
    patterns = ", ".join(dict.fromkeys(trigger.files for trigger in triggers))
    tags = {TRIGGER_TAG: name}

    def tick(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        seen: dict[str, float] = read_cursor(context).get("seen", {})
        wanted = _wanted(triggers, job, root, context.log.warning)
        waiting = _not_started(wanted, seen, context.instance, root)
        now = time.time()
        # One that has a run stays in sight until that has begun, so that it is never asked for twice.
        tried_first = sorted(waiting, key=lambda key: not waiting[key])
        closed = (key for key in tried_first if waiting[key] or not is_being_written(wanted[key][0]))
        seen = {key: min(seen.get(key, now), now) for key in islice(closed, _MOST_WATCHED)}
        quiet = [key for key, since in seen.items() if now - since >= QUIET_S and _is_due(waiting[key], now)]
        room = max(0, MOST_RUNS - runs_going_on(context.instance, job, tags))
        requests = [
            dg.RunRequest(
                run_key=f"{key}-{len(waiting[key])}" if waiting[key] else key,
                run_config={"inputs": wanted[key][1]},
                tags={**tags, "wf/file": wanted[key][0].name, **({_RETRY_TAG: key} if waiting[key] else {})},
            )
            for key in quiet[:room]
        ]
        idle = None if requests else _why_idle(sum(not tries for tries in waiting.values()), room, patterns)
        return dg.SensorResult(requests, skip_reason=idle, cursor=cursor_of(seen=seen))

    return polling_sensor(name, f"Starts {job.name} for each new or changed file in {patterns}.", job, tick)


def _wanted(triggers: Sequence[FilesTrigger], job: dg.JobDefinition, root: Path, warn: Warn) -> _Wanted:
    found: defaultdict[Arrival, dict[str, FilesTrigger]] = defaultdict(dict)
    inputs = {}
    for trigger in triggers:
        variant = json.dumps([trigger.input, trigger.inputs], sort_keys=True)
        inputs[variant] = inputs_of(trigger)
        for arrival in arrivals(root, trigger.files, warn):
            found[arrival][variant] = trigger
    wanted: _Wanted = {}
    for arrival in sorted(found):
        for variant, trigger in found[arrival].items():
            # Inputs count only where they tell two runs of a file apart, or an edit would start every file again.
            version = [arrival.name, arrival.size, arrival.modified_ns, variant if len(found[arrival]) > 1 else None]
            path = {trigger.input: arrival.name} if trigger.input else {}
            wanted[digest([job.name, *version])] = arrival, inputs[variant] | path
    return wanted


def _not_started(
    wanted: _Wanted, seen: dict[str, float], instance: dg.DagsterInstance, root: Path
) -> dict[str, list[dg.RunRecord]]:
    """Gives the files that still need a run, with their tries. It records those that wf has begun or refused."""
    with closing(StartedFiles(root)) as record:
        started = record.among([*wanted, *seen])
        tries = _tries(instance, [key for key in seen if key not in started])
        begun = {key for key, records in tries.items() if any(_is_final(each.dagster_run) for each in records)}
        record.add(begun)
    return {key: tries.get(key, []) for key in wanted if key not in started and key not in begun}


def _tries(instance: dg.DagsterInstance, keys: list[str]) -> dict[str, list[dg.RunRecord]]:
    """Gives each file's runs, newest first. The first has the file's key as its run key, and later ones as a tag."""
    tries: defaultdict[str, list[dg.RunRecord]] = defaultdict(list)
    for tag in (_RETRY_TAG, "dagster/run_key") if keys else ():
        for record in instance.get_run_records(dg.RunsFilter(tags={tag: keys})):
            if record.dagster_run.status != dg.DagsterRunStatus.NOT_STARTED:
                tries[record.dagster_run.tags[tag]].append(record)
    return tries


def _is_final(run: dg.DagsterRun) -> bool:
    """Whether wf has seen the run, or a person has canceled it. Otherwise it is on its way, or failed to start."""
    is_over = run.status in (dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.CANCELED)
    return is_over or RUN in run.tags or run.tags.get(STATUS) == "refused"


def _is_due(tries: list[dg.RunRecord], now: float) -> bool:
    if not tries:
        return True
    pause = min(RETRY_S * 2 ** (len(tries) - 1), _LONGEST_PAUSE_S)
    have_failed = all(each.dagster_run.status == dg.DagsterRunStatus.FAILURE for each in tries)
    return have_failed and now - (tries[0].end_time or 0) >= pause


def _why_idle(waiting: int, room: int, patterns: str) -> str:
    if not waiting:
        return f"No new or changed file in {patterns}."
    cause = f"until unchanged for {QUIET_S} s" if room else f"for one of {MOST_RUNS} runs to end"
    return f"Files waiting {cause}: {waiting:,}."
