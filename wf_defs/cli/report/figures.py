"""Numbers and long texts, as the page shows them."""

from wf_resources.values import Json, encode


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, whole_seconds = divmod(round(seconds), 60)
    return f"{minutes} min {whole_seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "–"
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:.4f}" if 0 < amount < 1 else f"${amount:,.2f}"


def abridged(value: Json, most: int) -> str:
    """Text keeps both ends, since a prompt's question and a log's error tend to come last."""
    if not isinstance(value, str):
        return abridged(encode(value, indent=2).decode(), most)
    if len(value) <= most:
        return value
    gap = f"[… {len(value) - most:,} characters left out; `wf show` has them all …]"
    return f"{value[: most // 2]}\n\n{gap}\n\n{value[-(most // 2) :]}"
