"""`wf list`."""

import json
from collections.abc import Iterator

import click

from wf_defs.cli.options import json_option
from wf_defs.cli.printing import print_json
from wf_defs.spec.loading.root import find_root
from wf_defs.spec.project import Project, load_project
from wf_resources.errors import UsageError
from wf_resources.values import Json


@click.command("list")
@json_option
def command(as_json: bool) -> None:
    """List the pipelines, with their inputs and triggers."""
    project = load_project(find_root())
    entries = [_entry(project, name) for name in project.names()]
    if as_json:
        print_json(entries)
    elif entries:
        click.echo("\n".join(line for entry in entries for line in _lines(entry)))
    else:
        click.echo(f"There are no pipelines. Add a YAML file to: {', '.join(project.config.pipelines)}.")


def _entry(project: Project, name: str) -> Json:
    entry = {"name": name, "file": project.documents(name)[0].name}
    try:
        pipeline = project.pipeline(name)
    except UsageError as error:
        return {**entry, "description": None, "inputs": {}, "triggers": [], "error": str(error)}
    return {
        **entry,
        "description": pipeline.description,
        "inputs": {key: {**each.model_dump(), "required": each.required} for key, each in pipeline.inputs.items()},
        "triggers": [trigger.model_dump(exclude_defaults=True) for trigger in pipeline.triggers],
        "error": None,
    }


def _lines(entry: Json) -> Iterator[str]:
    about = f"has mistakes; see `wf check {entry['name']}`" if entry["error"] else entry["description"] or ""
    yield f"{click.style(entry['name'], bold=True)}  {' '.join(about.split())}".rstrip()
    for name, each in entry["inputs"].items():
        kind = "|".join(map(str, each["enum"])) if each["enum"] else each["type"]
        default = "required" if each["required"] else f"default {json.dumps(each['default'], ensure_ascii=False)}"
        yield f"  -i {name}=<{kind}>  ({default})  {each['description'] or ''}".rstrip()
    for trigger in entry["triggers"]:
        yield "  trigger  " + ", ".join(f"{key}: {value}" for key, value in trigger.items() if key != "inputs")
