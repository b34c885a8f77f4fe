"""Turns checked pipelines into Dagster definitions, and runs them."""
