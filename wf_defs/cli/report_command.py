"""`wf report`."""

from pathlib import Path

import click

from wf_defs.cli.options import run_argument
from wf_defs.engine.runs.result import Result
from wf_defs.engine.runs.storage import open_storage
from wf_defs.page.report import report
from wf_defs.page.run import RunView
from wf_defs.review import comparisons
from wf_defs.spec.loading.root import find_root
from wf_resources.errors import UsageError
from wf_resources.storage.state import replacing


@click.command("report")
@run_argument
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Where to write it; - for stdout.  [default: report-PIPELINE-RUN.html]",
)
@click.option("--against", metavar="RUN", help="Also show the rows that this other run answered differently.")
def command(run: str, output: Path | None, against: str | None) -> None:
    """Write a run as one HTML page, to send to a colleague."""
    root = find_root()
    with open_storage(root) as storage:
        record = storage.journal.find_run(run, previews=True)
        other = RunView(root, Result(storage, storage.journal.find_run(against, previews=False))) if against else None
        page = report(RunView(root, Result(storage, record)), comparisons.described(root, [record.id]), other)
        pieces = (piece.encode() for piece in page)
        path = output or Path(f"report-{record.pipeline}-{record.id[:8]}.html")
        try:
            # A device or a pipe is written to; replacing it would leave a plain file in its place.
            if str(path) == "-" or (path.exists() and not path.is_file()):
                with click.open_file(path, "wb") as stream:
                    stream.writelines(pieces)
                return
            with replacing(path.resolve()) as file:
                file.writelines(pieces)
        except BrokenPipeError:
            raise  # As after `| head`; click ends quietly.
        except OSError as error:
            raise UsageError(f"{path} cannot be written: {error.strerror}. Name another place with -o.") from error
    click.echo(path)
