"""`--set STEP.KEY=VALUE`: changes to a pipeline's steps that hold for one run."""

import copy
from collections.abc import Iterable

from wf_defs.spec.loading.document import Where
from wf_defs.spec.templates import is_template
from wf_resources.errors import UsageError
from wf_resources.sources.files.yaml_reader import read_yaml
from wf_resources.values import Json

_QUOTES = ("'", '"', "|", ">")


def parse_overrides(pairs: Iterable[str]) -> dict[str, Json]:
    """Reads each STEP.KEY=VALUE, and gives the values by STEP.KEY."""
    overrides = {}
    for pair in pairs:
        target, equals, text = pair.partition("=")
        if not equals:
            raise UsageError(f'"{pair}" gives no value. Write STEP.KEY=VALUE, such as label.agent=careful.')
        overrides[target.strip()] = parse_value(target, text)
    return overrides


def parse_value(target: str, text: str) -> Json:
    """YAML, but a prompt needs no second pair of quotes inside those of the shell."""
    start = text.lstrip()
    if start.startswith(("{{", "{%")) or (is_template(text) and not start.startswith((*_QUOTES, "{", "["))):
        return text
    try:
        value = read_yaml(text)
    except ValueError as error:
        cause = getattr(error, "message", error)
        raise UsageError(f"The value for {target} is not YAML. {cause} If it is text, put quotes around it.") from None
    # YAML would drop all from a # on, and fold the lines.
    is_text = isinstance(value, str) or (value is None and text.strip() not in ("null", "~"))
    return text if is_text and not start.startswith(_QUOTES) else value


def with_value(data: Json, where: Where, value: Json) -> Json:
    """A copy with the value at `where`, or without that key if it is null. YAML's aliases of it stay as they were."""
    key: Json = where[0]
    rest = where[1:]
    if isinstance(data, list):
        if not str(key).isdecimal() or int(key) >= len(data):
            raise LookupError(f'"{key}" is no position in a list of {len(data)}, counted from 0')
        key = int(key)
    elif data is not None and not isinstance(data, dict):
        raise LookupError(f'what comes before "{key}" is not a mapping, so set it as a whole')
    changed = copy.copy(data or {})
    if rest:
        changed[key] = with_value(changed[key] if isinstance(changed, list) else changed.get(key), rest, value)
    elif value is None and (isinstance(changed, list) or key in changed):
        del changed[key]
    else:
        changed[key] = value
    return changed
