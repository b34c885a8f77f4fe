"""The text of documents, and pictures of their pages. Start at `document.py`; `parsing.py` lists the formats."""
