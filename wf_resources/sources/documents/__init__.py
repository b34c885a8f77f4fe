"""The text of documents, and pictures of their pages. `document.py` is the way in; the rest is a reader to a format."""
