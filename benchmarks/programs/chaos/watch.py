"""Tells the killer how far the run has come."""

import os
from pathlib import Path


def note(event):
    with Path(f"events-{os.environ['LEG']}.txt").open("a") as file:
        file.write(f"{event['event']} {event.get('step') or ''}\n")
