"""`wf store`."""

import contextlib
from pathlib import Path

import click

from wf_defs.cli.importing import records_in
from wf_defs.cli.options import json_option
from wf_defs.cli.printing import count, print_json, say, warn
from wf_defs.spec.config import Config
from wf_defs.spec.loading.root import find_root
from wf_defs.spec.project import load_project
from wf_defs.spec.templating.data import choices
from wf_defs.steps.data.store import open_stores
from wf_resources.errors import UsageError
from wf_resources.sinks import write_file
from wf_resources.sinks.exports import Export
from wf_resources.sources.files.source import read_file
from wf_resources.stores import Change, Stores
from wf_resources.values import Json, text_or_json

_SOURCE = click.Path(exists=True, dir_okay=False, path_type=Path)
_TARGET = click.Path(dir_okay=False, path_type=Path)


@click.command("store")
@click.argument("name", required=False)
@json_option
@click.option("--import", "source", type=_SOURCE, help="Upsert this file's records, all or none.")
@click.option("--replace", is_flag=True, help="With --import, also delete the records that the file lacks.")
@click.option("--export", "target", type=_TARGET, help="Write the records to this json, jsonl, csv or xlsx file.")
def command(name: str | None, as_json: bool, source: Path | None, replace: bool, target: Path | None) -> None:
    """List the stores, or show, import or export the records of one."""
    if source and target:
        raise click.UsageError("Give --import or --export, not both.")
    if (source or target) and not name:
        raise click.UsageError("Name the store: wf store NAME --import FILE, or --export FILE.")
    if replace and not source:
        raise click.UsageError("--replace goes with --import.")

    project = load_project(find_root())
    config, secrets = project.config, project.secrets()
    if name and name not in config.stores:
        raise UsageError(f'wf.yaml has no store "{name}".{choices(name, config.stores, "Its stores are")}')
    with contextlib.closing(open_stores(project.root, config, secrets)) as stores:
        if not name:
            _list(stores, config, as_json)
        elif source:
            data = secrets.mask(read_file(source, warn))
            records = records_in(data, source, stores.definition(name), config.stores[name].json_schema or {})
            if replace and not records and source.suffix.lower() != ".json":
                raise UsageError(f"{source} has no records. To empty the store, import a .json file that holds [].")
            total = len(stores.write(name, Change("replace" if replace else "upsert", records)))
            Export(project.root, source).remember()
            _tell({"imported": total}, f'Imported {count(total, "record")} into "{name}".', as_json)
        elif target:
            (export := Export(project.root, target)).check()
            write_file(target, [] if (data := stores.data(name)) is None else data, warn, comes_back=True)
            export.remember()
            total = stores.count(name)
            _tell({"exported": total}, f"Exported {count(total, 'record')} to {target}.", as_json)
        elif as_json:
            print_json(stores.data(name))
        else:
            for record in stores.read(name) or [f'Store "{name}" is empty.']:
                say(text_or_json(record))


def _list(stores: Stores, config: Config, as_json: bool) -> None:
    listed: list[dict[str, Json]] = [
        {"name": name, "key": store.key, "records": stores.count(name), "description": store.description}
        for name, store in config.stores.items()
    ]
    width = max(map(len, config.stores), default=0)
    lines = [
        f"{each['name']:{width}}  {count(each['records'], 'record'):>15}  {each['description'] or ''}".rstrip()
        for each in listed
    ]
    _tell(listed, "\n".join(lines) or "This project has no stores. Add one under `stores` in wf.yaml.", as_json)


def _tell(value: Json, words: str, as_json: bool) -> None:
    if as_json:
        print_json(value)
    else:
        say(words)
