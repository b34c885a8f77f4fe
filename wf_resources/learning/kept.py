"""What is kept between runs: each text's vector, and where each cascade stands."""

import io
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np
import sqlalchemy as sa

from wf_resources.errors import StepError
from wf_resources.learning.arrays import Array, in_parts
from wf_resources.learning.cascade import CascadeState
from wf_resources.storage.database import SideDatabase
from wf_resources.values import Json, decode, digest, encode

_HALF = "<f2"
_vectors = sa.Table(
    "wf_vectors",
    sa.MetaData(),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("vector", sa.LargeBinary, nullable=False),
)
_cascades = sa.Table(
    "wf_cascades",
    sa.MetaData(),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("line", sa.Text, nullable=False, index=True),
    sa.Column("time", sa.Float, nullable=False),
    sa.Column("arrays", sa.LargeBinary, nullable=False),
)


def name_of(model: str, text: str) -> str:
    return digest([model, text])


class KeptVectors(SideDatabase):
    """By `name_of` each text. The texts themselves are not kept."""

    name = "vectors"
    migrations = (_vectors.create,)

    def lacking(self, names: Sequence[str]) -> list[str]:
        found = {name for (name,) in self._select("name", names)}
        return [name for name in names if name not in found]

    def add(self, names: Sequence[str], vectors: Array) -> None:
        rows = [(name, vector.tobytes()) for name, vector in zip(names, vectors.astype(_HALF), strict=True)]
        with self.database.transaction() as statements:
            statements.for_each(
                f"INSERT INTO {_vectors.name} (name, vector) VALUES (?, ?) ON CONFLICT DO NOTHING", rows
            )

    def read(self, names: Array) -> Array:
        """`names` are ASCII bytes, as that takes least memory."""
        vectors: list[bytes] = []
        for part in in_parts(names):
            wanted = part.astype(str).tolist()
            found = dict(self._select("name, vector", wanted))
            vectors += (found.get(name, b"") for name in wanted)
        if len(set(map(len, vectors))) > 1 or not len(vectors[0]):
            raise StepError(
                "The kept vectors differ in length or are gone. If another model now answers to the same name, give "
                "its own name in `embedding`. Then resume."
            )
        return np.frombuffer(b"".join(vectors), _HALF).reshape(len(names), -1).astype(np.float32)

    def _select(self, columns: str, names: Sequence[str]) -> list[Json]:
        marks = ",".join("?" * len(names))
        return self.database.query(f"SELECT {columns} FROM {_vectors.name} WHERE name IN ({marks})", names)


@dataclass
class Standing:
    """Of one cascade over one set of rows."""

    rows: Array
    """A number that names each row, in rising order."""
    counts: Array
    state: CascadeState
    values: list[Json] = field(default_factory=list)
    """What the class numbers stand for."""


class KeptCascades(SideDatabase):
    """A `line` is a step with its settings. Each set of rows that it has met has a `name`."""

    name = "cascades"
    migrations = (_cascades.create,)

    def named(self, name: str) -> Standing | None:
        return self._newest("name", name)

    def newest_of(self, line: str) -> Standing | None:
        return self._newest("line", line)

    def save(self, name: str, line: str, standing: Standing) -> None:
        file, state = io.BytesIO(), {each.name: getattr(standing.state, each.name) for each in fields(CascadeState)}
        values = np.frombuffer(encode(standing.values), np.uint8)
        np.savez_compressed(file, rows=standing.rows, counts=standing.counts, values=values, **state)
        self.database.query(
            f"INSERT INTO {_cascades.name} (name, line, time, arrays) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (name) DO UPDATE SET time = excluded.time, arrays = excluded.arrays",
            (name, line, time.time(), file.getvalue()),
        )

    def _newest(self, column: str, value: str) -> Standing | None:
        query = f"SELECT arrays FROM {_cascades.name} WHERE {column} = ? ORDER BY time DESC LIMIT 1"
        for (data,) in self.database.query(query, (value,)):
            arrays = dict(np.load(io.BytesIO(data)))
            rows, counts, values = (arrays.pop(name) for name in ("rows", "counts", "values"))
            state = CascadeState(**{name: each if each.ndim else each.item() for name, each in arrays.items()})
            return Standing(rows, counts, state, decode(values.tobytes()))
        return None
