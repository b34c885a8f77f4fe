"""How much to send next, from how a step's earlier batches have fared. It holds no state, so a resume goes on alike."""

from collections.abc import Sequence

from wf_resources.journal.batches import Batch

NO_ROOM = ("crowded", "too_large")


def most_lines(history: Sequence[Batch], limit: int) -> int:
    """Half of what was too large. Others may have filled the queue then, so it grows again, more warily each time."""
    size, needed, taken, has_grown = limit, 1, 0, False
    for batch in history:
        if batch.ending == "too_large":
            size, needed, taken, has_grown = max(batch.count // 2, 1), needed * (1 + has_grown), 0, False
        elif batch.ending == "crowded" and batch.count == 1 and not batch.has_company:
            # With no room for one line, the refusals said nothing of sizes.
            size, needed, taken, has_grown = limit, 1, 0, False
        elif batch.ending == "done" and (taken := taken + 1) >= needed and size < limit:
            size, taken, has_grown = min(2 * size, limit), 0, True
    return size


def latest_refusals(history: Sequence[Batch]) -> list[Batch]:
    """Those that found no room since the last one that did, newest first."""
    refused = []
    for batch in reversed(history):
        if batch.ending not in NO_ROOM:
            break
        refused.append(batch)
    return refused
