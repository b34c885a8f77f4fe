"""Masks what the project's own code prints or logs while a run goes on."""

import contextlib
import logging
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, TextIO, cast

from wf_resources.secrets import Secrets

_recent: deque[object] = deque(maxlen=100)
"""`print` only borrows sys.stdout, so Python crashes if that is freed while another thread is printing to it."""


class _Masking:
    def __init__(self, stream: TextIO, secrets: Secrets) -> None:
        self._stream, self._secrets = stream, secrets
        _recent.append(self)

    def write(self, text: str) -> int:
        self._stream.write(self._secrets.mask_text(text) if isinstance(text, str) else text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def _masked_logs(secrets: Secrets) -> Iterator[None]:
    """Masks each record as it is made, since a handler such as Dagster's stores it without a stream."""
    make = logging.getLogRecordFactory()

    def make_masked(*args: Any, **options: Any) -> logging.LogRecord:
        record = make(*args, **options)
        # A message that cannot be formatted is for logging itself to report.
        with contextlib.suppress(Exception):
            text = logging.Formatter().format(record)
            if (masked := secrets.mask_text(text)) != text:
                record.msg, record.args, record.exc_info, record.exc_text = masked, (), None, None
                record.message = masked
        return record

    logging.setLogRecordFactory(make_masked)
    try:
        yield
    finally:
        logging.setLogRecordFactory(make)


@contextlib.contextmanager
def masked_output(secrets: Secrets) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        # The streams and logging belong to the whole process, so runs on other threads would restore each other's.
        if threading.current_thread() is threading.main_thread():
            stack.enter_context(contextlib.redirect_stdout(cast(TextIO, _Masking(sys.stdout, secrets))))
            stack.enter_context(contextlib.redirect_stderr(cast(TextIO, _Masking(sys.stderr, secrets))))
            stack.enter_context(_masked_logs(secrets))
        yield
