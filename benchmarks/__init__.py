"""Measures wf beside its peers. docs/benchmarks.md has the method."""
