"""`wf schema`."""

import json

import click

from wf_defs.spec import editor_schema


@click.command("schema")
@click.argument("kind", required=False, type=click.Choice(["pipeline", "project"]))
def command(kind: str | None) -> None:
    """Print the JSON Schema of a pipeline file, of wf.yaml (project), or of either."""
    schemas = {"pipeline": editor_schema.pipeline_schema, "project": editor_schema.project_schema}
    click.echo(json.dumps(schemas.get(kind or "", editor_schema.either_schema)(), indent=2, ensure_ascii=False))
