"""Comparisons that have been made, kept for the page. Each is a file in .wf/comparisons."""

import contextlib
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from wf_resources.storage.state import FOLDER, replacing, state_folder
from wf_resources.values import Json, decode, encode

FORMAT = 1
CHANCE = 0.05
"""A difference that chance alone would make more often than this is not called real."""


def keep(root: Path, pipeline: str, trials: Sequence[dict[str, Json]]) -> None:
    name = trials[0]["run_id"]
    with replacing(state_folder(root, "comparisons") / f"{name}.json") as file:
        file.write(encode({"format": FORMAT, "id": name, "pipeline": pipeline, "time": time.time(), "trials": trials}))


def described(root: Path, runs: Collection[str]) -> list[dict[str, Json]]:
    """Gives the comparisons that have one of these runs, newest first, with a `finding` for each trial."""
    found = []
    for path in (root / FOLDER / "comparisons").glob("*.json"):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            each = decode(path.read_bytes())
            if each["format"] <= FORMAT and any(trial["run_id"] in runs for trial in each["trials"]):
                found.append({**each, "trials": [{**one, "finding": finding(one)} for one in each["trials"]]})
    return sorted(found, key=lambda each: -each["time"])


def fails_check(trial: dict[str, Json]) -> bool:
    """Whether it is worse than the first by more than chance, or cannot be held against it."""
    return bool(trial["p_value"] is None or (trial["p_value"] < CHANCE and trial["worse"] > trial["better"]))


def finding(trial: dict[str, Json]) -> str:
    """Whether it differs from the first by more than chance, in words."""
    if (p_value := trial["p_value"]) is None:
        return "no score" if trial["accuracy"] is None else "other rows than the first"
    if not trial["better"] + trial["worse"]:
        return "no difference"
    odds = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
    if p_value >= CHANCE:
        return f"could be chance ({odds})"
    return f"{'better' if trial['better'] > trial['worse'] else 'worse'} by more than chance ({odds})"
