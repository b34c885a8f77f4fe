"""`wf init`: a starter project."""

import shlex
from pathlib import Path

import click

from wf_defs.spec.editor_schema import pipeline_schema, project_schema
from wf_resources.values import encode

_STARTER = Path(__file__).with_name("starter")


@click.command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path) -> None:
    """Write a starter project that runs with no key. Files that exist are kept."""
    for name, content in _files().items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("xb") as file:
                file.write(content)
        except FileExistsError:
            click.echo(f"kept   {path} (it exists already)")
        else:
            click.echo(f"wrote  {path}")
    ignored = folder / ".gitignore"
    if ignored.is_file() and {b".env", b"/.env", b".env*", b"*.env"}.isdisjoint(ignored.read_bytes().split()):
        click.echo(f"\nAdd .env to {ignored} before you keep a key in it.")
    click.echo("\nNext:")
    if folder.resolve() != Path.cwd():
        click.echo(f"  cd {shlex.quote(str(folder))}")
    click.echo("  wf run reviews    # labels data/reviews.csv with a small local model, which it downloads once")
    click.echo("  wf ui             # shows the pipelines and their runs in a browser")


def _files() -> dict[str, bytes]:
    starter = [path for path in sorted(_STARTER.rglob("*.*")) if path.suffix in (".yaml", ".toml", ".csv")]
    return {
        **{path.relative_to(_STARTER).as_posix(): path.read_bytes() for path in starter},
        ".gitignore": b".env\nout/\n.tmp_dagster_home*/\n",
        ".schemas/pipeline.json": encode(pipeline_schema(), indent=2) + b"\n",
        ".schemas/project.json": encode(project_schema(), indent=2) + b"\n",
    }
