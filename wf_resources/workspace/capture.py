"""A command's output, held in bounded memory and cut so that no part of a secret is left."""

from wf_resources.secrets import Secrets


class Capture:
    """Keeps all of a stream up to `limit` bytes, and of a longer one its start and its end."""

    def __init__(self, limit: int, secrets: Secrets) -> None:
        self.limit = limit
        self.size = 0
        self._secrets = secrets
        self._head, self._tail = bytearray(), bytearray()

    @property
    def is_cut(self) -> bool:
        return self.size > self.limit

    def add(self, data: bytes) -> None:
        self.size += len(data)
        room = self.limit // 2 - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -(self.limit - self.limit // 2)]

    def text(self, limit: int | None = None) -> str:
        """The stream without its secrets. Past `limit` bytes, a note stands for the middle."""
        limit = min(limit or self.limit, self.limit)
        if self.size <= limit:
            return self._masked(self._head + self._tail)
        half = limit // 2
        # A secret that a cut goes through is not recognised, so its length is dropped on each side.
        margin = self._secrets.longest
        head = self._masked(self._head[: half + margin])
        tail = self._masked((self._tail if self.is_cut else self._head + self._tail)[-(half + margin) :])
        note = f"[... the middle of {self.size:,} bytes is left out ...]"
        return f"{head[: max(len(head) - margin, 0)]}\n{note}\n{tail[margin:]}"

    def _masked(self, data: bytearray) -> str:
        return self._secrets.mask_text(data.decode(errors="replace"))
