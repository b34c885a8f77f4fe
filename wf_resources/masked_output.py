"""Masks what the project's own code prints while a run goes on."""

import contextlib
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any, TextIO, cast

from wf_resources.secrets import Secrets


class _Masking:
    def __init__(self, stream: TextIO, secrets: Secrets) -> None:
        self._stream, self._secrets = stream, secrets

    def write(self, text: str) -> int:
        self._stream.write(self._secrets.mask_text(text) if isinstance(text, str) else text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def masked_output(secrets: Secrets) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        # The streams belong to the whole process, so runs on other threads would restore each other's.
        if threading.current_thread() is threading.main_thread():
            stack.enter_context(contextlib.redirect_stdout(cast(TextIO, _Masking(sys.stdout, secrets))))
            stack.enter_context(contextlib.redirect_stderr(cast(TextIO, _Masking(sys.stderr, secrets))))
        yield
