"""What a dot or a bracket reads in a template: fields and elements of data, and nothing of Python's."""

from collections.abc import Mapping
from typing import Any

from jinja2 import Undefined
from jinja2.runtime import LoopContext
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import Cycler, Namespace

from wf_defs.spec.templating.data import Missing, in_other_case, is_placeholder, require
from wf_defs.spec.templating.placeholder import TEXT, Placeholder
from wf_resources.values import LongList

_ATTRIBUTES: dict[type, set[str]] = {
    LoopContext: {
        *("index", "index0", "revindex", "revindex0", "first", "last"),
        *("length", "depth", "depth0", "previtem", "nextitem"),
    },
    Cycler: {"current"},
}
_GROUP_FIELDS = {"grouper": 0, "list": 1}
_WIDEST_ROW = 500
"""A larger mapping is a lookup table, and searching it at every miss would be slow."""


class FieldEnvironment(SandboxedEnvironment):
    def getitem(self, obj: Any, argument: Any) -> Any:
        if type(obj) is dict or isinstance(obj, Mapping):
            try:
                return obj[argument]
            except KeyError:
                if type(argument) is int and str(argument) in obj:
                    return obj[str(argument)]
                if type(obj) is dict and len(obj) <= _WIDEST_ROW and (spelling := in_other_case(argument, obj)):
                    return obj[spelling]
        elif isinstance(obj, Undefined):
            return obj
        elif is_placeholder(obj):
            return Placeholder()
        elif isinstance(obj, list | tuple | str | LongList):
            if isinstance(argument, int) and -len(obj) <= argument < len(obj):
                return obj[argument]
            # A group is a plain pair, so that it is the same after it was stored as JSON.
            if argument in _GROUP_FIELDS and len(obj) == 2 and isinstance(obj[1], list):
                return obj[_GROUP_FIELDS[argument]]
        elif isinstance(obj, Namespace):
            if not argument.startswith("_") and hasattr(obj, argument):
                return getattr(obj, argument)
        elif argument in _ATTRIBUTES.get(type(obj), ()):
            return getattr(obj, argument)
        require(argument)
        is_unknown = is_placeholder(argument) or (isinstance(obj, dict) and TEXT in obj)
        return Placeholder() if is_unknown else Missing(obj=obj, name=argument)

    getattr = getitem  # type: ignore[assignment]


FIELDS = FieldEnvironment()
"""For those of Jinja's helpers that take an environment only to read fields."""
