"""How much one read takes in. Of what is held in memory, more is refused before it is unpacked."""

import contextlib
import zipfile
from collections.abc import Iterator
from pathlib import Path

from wf_resources.errors import ItemError

MAX_BYTES = 2**30
MAX_DEPTH = 100
_MAX_PACKING = 200
_HARMLESS_BYTES = 20 * 2**20


class Unreadable(ItemError):
    """What is wrong with a file. Whoever knows the file's name puts that in front."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line

    def naming(self, name: str) -> str:
        return f"{name}:{self.line}: {self}" if self.line else f"{name}: {self}"


@contextlib.contextmanager
def translating() -> Iterator[None]:
    """Whichever library fails on a file, the error is an Unreadable."""
    try:
        yield
    except Unreadable:
        raise
    except OSError as error:
        raise Unreadable(f"it cannot be read: {error.strerror or error}.") from error
    except Exception as error:
        # The parsers of binary formats raise whatever a damaged file happens to trip.
        raise Unreadable(f"it is damaged ({str(error) or type(error).__name__}). Get or save it again.") from error


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise Unreadable(f"it holds more than {MAX_BYTES >> 20} MB, the limit for one read. Read it in parts.")


def check_archive(path: Path) -> None:
    # zipfile never unpacks more than a member declares, so the declared sizes can be believed.
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    check_size(size)
    if size > max(_HARMLESS_BYTES, _MAX_PACKING * path.stat().st_size):
        raise Unreadable(
            f"it unpacks to {size >> 20} MB, past the limit of {_MAX_PACKING} times its size. "
            "If it is no zip bomb, save it as CSV or text."
        )


def too_deep() -> Unreadable:
    return Unreadable(f"its values are nested deeper than the limit of {MAX_DEPTH} levels. Flatten them.")


def check_depth(value: object) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [part.values() if isinstance(part, dict) else part for part in level if type(part) in (dict, list)]
        if not containers:
            return
        level = [part for container in containers for part in container]  # type: ignore[attr-defined]
    raise too_deep()
