"""`wf store`."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wf_defs.cli.plural import count

if TYPE_CHECKING:
    from wf_defs.spec.config import Config
    from wf_resources.stores import Stores

_SOURCE = click.Path(exists=True, dir_okay=False, path_type=Path)
_TARGET = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("name", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
@click.option("--import", "source", type=_SOURCE, help="Upsert this file's records, all or none.")
@click.option("--replace", is_flag=True, help="With --import, also delete the records that the file lacks.")
@click.option("--export", "target", type=_TARGET, help="Write the records to this json, jsonl, csv or xlsx file.")
def command(name: str | None, as_json: bool, source: Path | None, replace: bool, target: Path | None) -> None:
    """List the stores, or show, import or export the records of one."""
    from wf_defs.spec.loading.root import find_root
    from wf_defs.spec.project import load_project
    from wf_defs.spec.templating.data import choices
    from wf_defs.steps.data.store import open_stores
    from wf_resources.errors import UsageError

    if source and target:
        raise click.UsageError("Give --import or --export, not both.")
    if (source or target) and not name:
        raise click.UsageError("Name the store: wf store NAME --import FILE, or --export FILE.")
    if replace and not source:
        raise click.UsageError("--replace goes with --import.")
    from wf_resources.sinks.exports import Export

    project = load_project(find_root())
    config, secrets = project.config, project.secrets()
    if name and name not in config.stores:
        raise UsageError(f'wf.yaml has no store "{name}".{choices(name, config.stores, "Its stores are")}')
    with contextlib.closing(open_stores(project.root, config, secrets)) as stores:
        if not name:
            _list(stores, config, as_json)
        elif source:
            from wf_defs.cli.importing import records_in
            from wf_resources.sources.files.source import read_file
            from wf_resources.stores import Change

            data = secrets.mask(read_file(source, _warn))
            records = records_in(data, source, stores.definition(name), config.stores[name].json_schema or {})
            if replace and not records and source.suffix.lower() != ".json":
                raise UsageError(f"{source} has no records. To empty the store, import a .json file that holds [].")
            total = len(stores.write(name, Change("replace" if replace else "upsert", records)))
            Export(project.root, source).remember()
            _print({"imported": total} if as_json else f'Imported {count(total, "record")} into "{name}".')
        elif target:
            from wf_resources.sinks import write_file

            (export := Export(project.root, target)).check()
            write_file(target, [] if (data := stores.data(name)) is None else data, _warn, comes_back=True)
            export.remember()
            total = stores.count(name)
            _print({"exported": total} if as_json else f"Exported {count(total, 'record')} to {target}.")
        elif as_json:
            _print(stores.data(name), indent=2)
        else:
            for record in stores.read(name) or [f'Store "{name}" is empty.']:
                _print(record)


def _list(stores: Stores, config: Config, as_json: bool) -> None:
    counts = {name: stores.count(name) for name in config.stores}
    if as_json:
        _print(
            [
                {"name": name, "key": store.key, "records": counts[name], "description": store.description}
                for name, store in config.stores.items()
            ],
            indent=2,
        )
        return
    if not counts:
        _print("This project has no stores. Add one under `stores` in wf.yaml.")
    width = max(map(len, counts), default=0)
    for name, store in config.stores.items():
        _print(f"{name:{width}}  {count(counts[name], 'record'):>15}  {store.description or ''}".rstrip())


def _print(value: Any, indent: int | None = None) -> None:
    from wf_resources.values import encode

    click.echo(value if isinstance(value, str) else encode(value, indent=indent))


def _warn(message: str) -> None:
    click.echo(f"Warning: {message}", err=True)
