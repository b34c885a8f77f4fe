"""The Dagster instance that wf's own commands use: $DAGSTER_HOME's, or else one in `.wf/dagster`."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import dagster as dg
import sqlalchemy as sa
import yaml
from filelock import FileLock

from wf_defs.engine.runs.storage import storage_setting
from wf_resources.errors import StorageError, UsageError, WfError
from wf_resources.journal import Journal
from wf_resources.secrets import DATABASE_VARIABLE
from wf_resources.secrets.urls import with_password_escaped
from wf_resources.storage.state import replacing, state_folder
from wf_resources.values import Json


def dagster_home(root: Path) -> Path:
    if named := os.environ.get("DAGSTER_HOME"):
        home = Path(named).expanduser().absolute()
        if not home.is_dir():
            raise UsageError(f"DAGSTER_HOME is {named}, which is not a folder. Make that folder, or unset it.")
        return home
    home = state_folder(root, "dagster")
    chosen = _with_database(_project_settings(root), root)
    settings = yaml.safe_dump({"telemetry": {"enabled": False}, **chosen}).encode()
    if not (home / "dagster.yaml").is_file() or (home / "dagster.yaml").read_bytes() != settings:
        with replacing(home / "dagster.yaml") as file:
            file.write(settings)
    return home


@contextlib.contextmanager
def open_instance(root: Path) -> Iterator[dg.DagsterInstance]:
    home = dagster_home(root)
    instance = None
    try:
        # Two processes that make a new instance's tables at once would crash.
        with FileLock(state_folder(root) / "dagster.lock"):
            opened = dg.DagsterInstance.from_config(str(home))
            _ = opened.run_storage, opened.event_log_storage
        with opened as instance:
            yield instance
    except Exception as error:
        # dagster-postgres wraps a failed connection in an exception of its own.
        cause = error.__cause__ if type(error).__module__.startswith("dagster_postgres") else error
        if isinstance(cause, sa.exc.SQLAlchemyError):
            raise StorageError(
                f"Dagster's storage ({home}) failed: {str(getattr(cause, 'orig', None) or cause).strip()}. Start its "
                "server, free some space if the disk is full, or move a damaged file away. wf's answers are kept."
            ) from error
        if instance is not None or isinstance(error, WfError | OSError):
            raise
        path = home / "dagster.yaml" if os.environ.get("DAGSTER_HOME") else "dagster.yaml"
        raise UsageError(f"Dagster cannot use {path}: {_gist(error)}") from error


def _gist(error: Exception) -> str:
    """Leaves out the stack and the whole schema that Dagster adds to a mistake in its settings."""
    texts = [each.message for each in error.errors] if isinstance(error, dg.DagsterInvalidConfigError) else [str(error)]
    return "\n".join(re.split(r" Expected: | Sample config|\s*Stack Trace:", text)[0] for text in texts)


def _with_database(settings: dict[str, Json], root: Path) -> dict[str, Json]:
    """Puts Dagster's storage in wf's database, unless dagster.yaml names a server itself."""
    url = storage_setting(root, "database")
    storage = settings.get("storage") or {"sqlite": {}}
    if not (url and isinstance(storage, dict)) or "sqlite" not in storage or "run_storage" in settings:
        return settings
    # Where the server cannot be reached, the journal says so at once, and Dagster only after many tries.
    Journal(root, url).close()
    # Dagster copies its settings into files and into its children's arguments, so they only name the variable.
    os.environ[DATABASE_VARIABLE] = f"postgresql+psycopg2://{with_password_escaped(url).partition('://')[2]}"
    return {**settings, "storage": {"postgres": {"postgres_url": {"env": DATABASE_VARIABLE}}}}


def _project_settings(root: Path) -> dict[str, Json]:
    """The project's dagster.yaml, made to hold in any working directory."""
    path = root / "dagster.yaml"
    try:
        settings = yaml.safe_load(path.read_bytes()) if path.is_file() else None
    except yaml.YAMLError as error:
        raise UsageError(f"dagster.yaml is not valid YAML: {error}") from error
    return _anchored(settings, root) if isinstance(settings, dict) else {}


def _anchored(settings: dict[str, Json], root: Path) -> dict[str, Json]:
    anchored = {key: _anchored(value, root) if isinstance(value, dict) else value for key, value in settings.items()}
    if isinstance(folder := anchored.get("base_dir"), str):
        anchored["base_dir"] = str(root / Path(folder).expanduser())
    return anchored
