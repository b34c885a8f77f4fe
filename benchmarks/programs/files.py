"""The input and output of the peers that are Python programs."""

import csv
import json
from pathlib import Path


def read_tickets():
    with Path("tickets.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def write_results(rows, summary):
    Path("labelled.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    Path("summary.txt").write_text(summary)
