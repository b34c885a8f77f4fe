"""What users write, and the checks on it. Nothing here imports Dagster."""
