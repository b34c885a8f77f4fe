"""The encoding of bytes that state none."""

_HEAD_START: dict[str | None, float] = {"cp1252": 1.1}
"""A few accents fit several encodings about equally well, and this one is by far the most common."""


def encoding_of(data: bytes) -> str | None:
    """None if they are no text."""
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect_all(data, ignore_threshold=True, encoding_era=era, prefer_superset=True, compat_names=False)
    return max(found, key=lambda each: each["confidence"] * _HEAD_START.get(each["encoding"], 1))["encoding"]
