"""Tells a resume whether a function was edited."""

from wf_defs.spec.functions import function_source, own_source
from wf_defs.steps.base import StepContext
from wf_resources.errors import StorageError
from wf_resources.values import digest

_FORMAT = 1


def code_version(context: StepContext, target: str) -> str:
    """Changes with the function and with all of the project's code that it uses.

    A run of format 1 or 2 has named the function by its own source, which holds for the helpers that it first found.
    """
    project = context.services.project
    own, whole = digest(own_source(project, target)), digest(function_source(project, target))
    if own == whole or context.run_format > 2:
        return whole
    from wf_resources.providers.attachments import write_whole

    first = context.artifacts.root / context.run_id / "helpers" / f"{digest([target, own])}.{_FORMAT}"
    try:
        if not first.exists():
            write_whole(first, whole.encode())
        return own if first.read_bytes() == whole.encode() else whole
    except OSError as error:
        raise StorageError(f"{first} cannot be written: {error}. Free some space, or check its owner.") from error
