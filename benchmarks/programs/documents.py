"""Reads a folder of PDFs or a workbook. Prints the seconds, the number of rows and the last row."""

import json
import sys
import time
from pathlib import Path

reader, name = sys.argv[1:]
if reader == "earlier":
    sys.path.insert(0, "earlier")


def timed():
    """A run has loaded wf's own modules before its first step. The parsers are loaded on the clock."""
    from wf_resources.sources.base import Reading

    if reader == "earlier":
        from wf_resources.sources.cache import Cache

        from wf_resources.sources.files import PathSource
    else:
        from wf_resources.sources.documents.cache import Cache
        from wf_resources.sources.files.source import PathSource

    cache = Cache(Path.cwd(), lambda parsed: True)
    given = [Path.cwd(), lambda name: Path(name).resolve(), sys.exit, cache.parse]
    began = time.perf_counter()
    with cache:
        rows = list(PathSource(PathSource.Options(path=name), Reading(*given)).read())
    return time.perf_counter() - began, len(rows), rows[-1]


print(json.dumps(timed()))
