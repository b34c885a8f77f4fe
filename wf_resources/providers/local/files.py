"""From a model's name to a GGUF file on disk."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from wf_resources.errors import ProviderUnusable
from wf_resources.values import Json, digest
from wf_resources.workspace.paths import from_project

FORMAT = 1
"""Of converted files. Each version has a folder of its own, so that no version of wf reads another's."""


def on_disk(model: str, project: Path) -> Path | None:
    path = from_project(project, model)
    return path if path.exists() else None


def fingerprint(model: str, project: Path) -> Json:
    """Changes when a model on disk is replaced. A hub name stands for the version that was first downloaded."""
    if not (path := on_disk(model, project)):
        return model
    files = sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]
    return [[file.name, file.stat().st_size, file.stat().st_mtime_ns] for file in files]


def gguf_path(model: str, project: Path, report: Callable[[str], None]) -> Path:
    """Downloads and converts what it must, which takes long. Needs no network for a model that it has seen."""
    path = on_disk(model, project)
    if path and not path.is_dir():
        return path
    is_gguf = model.lower().endswith(".gguf")
    if not path and (model.startswith((".", "/", "~")) or (is_gguf and model.count("/") < 2)):
        raise ProviderUnusable(f'The model "{model}" does not exist. A relative path starts at {project}.')
    if not path and is_gguf:
        from wf_resources.providers.local.hub import gguf_file

        return gguf_file(model, report)
    label = re.sub(r"[^\w.-]", "_", Path(model).name)[:60]
    target = _cache() / f"{label}-{digest(fingerprint(model, project))[:12]}.gguf"
    if not target.exists():
        _convert_once(model, path, target, report)
    return target


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "wf", "models", f"v{FORMAT}")


def _convert_once(model: str, folder: Path | None, target: Path, report: Callable[[str], None]) -> None:
    from filelock import FileLock

    from wf_resources.providers.local.convert import convert
    from wf_resources.providers.local.hub import model_folder

    # The lock makes one name safe for the draft, and so a killed conversion's leftover is overwritten by the next.
    draft = target.with_suffix(".draft")
    report(f"Preparing {model}; this happens once")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if target.exists():
                return
            folder = folder or model_folder(model, report)
            report(f"Converting {model}")
            try:
                convert(model, folder, draft)
                with draft.open("rb+") as file:
                    os.fsync(file.fileno())
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise ProviderUnusable(
            f'The model "{model}" cannot be converted into {target.parent}: {error}. '
            "Free some space, or set XDG_CACHE_HOME to a folder that you can write."
        ) from error
