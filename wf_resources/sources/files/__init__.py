"""`read: PATH`: finding files, telling their formats, and reading text and JSON."""
