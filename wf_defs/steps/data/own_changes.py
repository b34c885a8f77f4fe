"""Tells the run's own changes to the files that it has read from a person's.

A resume reads a file again if its bytes differ, unless the run itself left it so. Else a run that reads a file, revises
it and writes it back would revise its own revision. So the files are looked at before and after each step that acts.
"""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from wf_resources.journal import Journal
from wf_resources.sources.files.fingerprints import content_of
from wf_resources.values import Json, digest

reading_for: ContextVar[str] = ContextVar("reading_for", default="")
"""The place of the block's item that a step is done for."""

_REST = 10
"""Where files are many, so many times as long as a look at all of them took must pass before the next."""
_TICK_S = 0.05
"""A file's time may stay the same over changes that are this close."""


@dataclass(slots=True)
class _Watched:
    look: Callable[[], Json]
    state: str
    acts: int
    readings: dict[str, Json] = field(default_factory=dict)
    """What each reading gave, since which only the run has made changes."""


class OwnChanges:
    def __init__(self, project: Path, journal: Journal, run_id: str) -> None:
        self._project, self._journal, self._run_id = project, journal, run_id
        self._watched: dict[str, _Watched] = {}
        self._by_item: defaultdict[str, list[_Watched]] = defaultdict(list)
        self._contents: dict[Path, tuple[tuple[int, ...], str]] = {}
        self._acts = self._under_way = self._acts_at_last_look = 0
        self._next_look = 0.0
        self._lock = threading.RLock()

    def content(self, path: Path) -> str | None:
        """Names a file's bytes, or what a folder lists. None if they cannot be read."""
        try:
            if S_ISDIR((facts := path.stat()).st_mode):
                return digest(sorted(ascii(each.name) for each in path.iterdir() if not each.name.startswith(".")))
            if not S_ISREG(facts.st_mode):
                return None
            stamp = facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
            if (known := self._contents.get(path)) and known[0] == stamp:
                return known[1]
            is_settled, content = time.time() - facts.st_ctime > _TICK_S, content_of(path)
        except OSError:
            return None
        if is_settled:
            self._contents[path] = stamp, content
        return content

    def as_read(self, step: str, what: Json, look: Callable[[], Json], read: Callable[[], Json] | None = None) -> Json:
        """What `read`, or else `look`, gives for these files; or gave this step before the run itself changed them.

        `look` is quick, and differs whenever their bytes do.
        """
        files = digest(what)
        return self._reading(digest([step, reading_for.get(), files]), files, look, read)

    def is_as_found(self, step: str, file: str, found: str | bool | None, *, is_sure: bool = False) -> bool:
        """Whether only the run has changed the file since the step `found` its content, or just that it is there.

        From now on it is watched. `is_sure`: the step has just found it so.
        """
        path, is_there = self._project / file, found is True
        name, files = digest([step, file, found]), digest([file, is_there])
        if file.endswith("/") and name in self._earlier:
            return True  # The run has filled the folder since, so a step that tidies it must not go again.
        look: Callable[[], Json] = path.exists if is_there else partial(self.content, path)
        if self._reading(name, files, look, None) != found and is_sure:
            with self._lock:
                self._watched[files].readings[name] = found
                self._save({name: (found, self._watched[files].state)})
        return bool(self._watched[files].readings.get(name) == found)

    def watch_for_removal(self, step: str, what: Json, files: Iterable[tuple[str, Path]]) -> None:
        reader = digest([step, reading_for.get(), what])
        for name, path in files:
            note = partial(dict[str, str], reader=reader, file=name)
            self._reading(digest([reader, name]), digest(["is there", name]), path.exists, note)

    def removed(self, step: str, what: Json) -> list[str]:
        """Those of the watched files that an earlier leg has removed, and that are still gone."""
        names = self._removals.get(digest([step, reading_for.get(), what]), ())
        return sorted(name for name in names if not (self._project / name).exists())

    def note_replaced(self, times: dict[str, float]) -> None:
        """Each is named by a file and by who replaced it."""
        self._earlier.update(rows := {name: (moment, "") for name, moment in times.items()})
        self._save(rows)

    def replaced_at(self, name: str) -> float:
        return float(self._earlier.get(name, (0, ""))[0])

    def reload(self) -> None:
        """Learns what other machines have noted."""
        vars(self).pop("_earlier", None)

    def _reading(self, name: str, files: str, look: Callable[[], Json], read: Callable[[], Json] | None) -> Json:
        if (watched := self._watched.get(files)) and name in watched.readings:
            return watched.readings[name]
        state = digest(seen := look())
        value, as_left = self._earlier.get(name, (None, None))
        if as_left != state:
            value = read() if read else seen
        with self._lock:
            watched = self._watched.setdefault(files, _Watched(look, state, self._acts))
            self._save(self._compare(watched, state))
            watched.readings[name] = value
            if place := reading_for.get():
                self._by_item[place.partition("/")[0]].append(watched)
        return value

    @contextlib.contextmanager
    def acting(self, place: str | None) -> Iterator[None]:
        """What changes meanwhile is the run's own doing. With no `place`, all files are looked at."""
        with self._lock:
            self._look_around(place)
            self._acts, self._under_way = self._acts + 1, self._under_way + 1
        try:
            yield
        finally:
            with self._lock:
                self._acts, self._under_way = self._acts + 1, self._under_way - 1
                self._look_around(place)

    def catch_up(self) -> None:
        with self._lock:
            if self._acts != self._acts_at_last_look:
                self._look_around(None)

    @cached_property
    def _earlier(self) -> dict[str, tuple[Json, str]]:
        return self._journal.own_changes(self._run_id)

    @cached_property
    def _removals(self) -> dict[str, list[str]]:
        by_reader = defaultdict(list)
        for note, _ in list(self._earlier.values()):
            if isinstance(note, dict):
                by_reader[note["reader"]].append(note["file"])
        return by_reader

    def _look_around(self, place: str | None) -> None:
        if place and time.monotonic() < self._next_look:
            self._look_at(self._by_item.get(place.partition("/")[0], ()))
            return
        began = time.monotonic()
        self._look_at(self._watched.values())
        self._acts_at_last_look, self._next_look = self._acts, began + _REST * (time.monotonic() - began)

    def _look_at(self, some: Iterable[_Watched]) -> None:
        self._save({name: now for each in some for name, now in self._compare(each, digest(each.look())).items()})

    def _compare(self, watched: _Watched, state: str) -> dict[str, tuple[Json, str]]:
        is_changed, has_acted = state != watched.state, self._under_way or self._acts != watched.acts
        watched.state, watched.acts = state, self._acts
        if is_changed and not has_acted:
            watched.readings.clear()
        return {name: (value, state) for name, value in watched.readings.items()} if is_changed else {}

    def _save(self, changes: dict[str, tuple[Json, str]]) -> None:
        if changes:
            self._journal.save_own_changes(self._run_id, changes)
