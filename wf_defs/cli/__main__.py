"""Lets wf start one of its own commands with the same Python."""

from wf_defs.cli import main

main()
