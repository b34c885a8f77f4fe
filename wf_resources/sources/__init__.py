"""Where a `read` step gets its data. Each source is keyed by the option that names it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from wf_resources.plugins import Registry

if TYPE_CHECKING:
    from wf_resources.sources.base import Source

__all__ = ["SOURCES", "Source", "source_name"]

SOURCES: "Registry[type[Source[Any]]]" = Registry(
    "wf.sources",
    {
        "path": "wf_resources.sources.files.source:PathSource",
        "sql": "wf_resources.sources.databases.sql:SqlSource",
        "mongodb": "wf_resources.sources.databases.mongodb:MongoSource",
        "git": "wf_resources.sources.git:GitSource",
        "asset": "wf_resources.sources.asset:AssetSource",
    },
)


def __getattr__(name: str) -> Any:
    """A parser's process imports this package too, and starts twice as fast without pydantic."""
    if name != "Source":
        raise AttributeError(name)
    from wf_resources.sources import base

    return getattr(base, name)


def source_name(options: Mapping[str, object]) -> str | None:
    """The source that these options name."""
    built_in = (name for name in options if name in SOURCES.built_in)
    installed = (name for name in options if name in SOURCES)
    return next(built_in, None) or next(installed, None)
