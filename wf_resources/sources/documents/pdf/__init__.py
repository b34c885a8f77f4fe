"""PDF files: their pages, the words on a page, and the order in which a person reads those."""
