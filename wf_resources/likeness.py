"""Finds the texts of a list that are most like another. It is built once for a list, and never holds all pairs."""

import re
import unicodedata
from collections.abc import Collection, Iterable

import numpy as np

from wf_resources.learning.arrays import Array
from wf_resources.values import pieces

_COMPARED_CHARACTERS = 2000
_TEXTS_AT_ONCE = 2000
_MOST_VISITS = 20_000
"""A search follows its rarest triples to about so many rows, so that it costs no more in a longer list."""
_WEIGHED_IN_FULL = 100
_LETTERS_BESIDE_MEANING = 0.25
"""With more, fewer examples of BANKING77 have the right label; with less, Abt-Buy's partners are missed."""
_JOINS = re.compile(r"[\u0300-\u036f]|(?<=\w)[-/.'](?=\w)")
_GAPS = re.compile(r"[^\w\u0900-\u0e7f]+|_")


def plain_text(text: str) -> str:
    """Without case, accents and marks, so that KX-TS108 is kxts108."""
    return " ".join(_GAPS.sub(" ", _JOINS.sub("", unicodedata.normalize("NFKD", text).casefold())).split())


def fused(letters: Array, cosines: Array, weight: float = 1) -> Array:
    """Meaning adds up to 1, and letters up to `weight`. Unlike a fusion of ranks, this tells weak from strong."""
    far, near = cosines.min(), cosines.max()
    return np.asarray(weight * letters / (letters.max() or 1) + (cosines - far) / (near - far or 1))


class Likeness:
    """By the cosine of letter triples, each weighted by how rare it is. With `vectors`, meaning counts most."""

    def __init__(self, texts: Iterable[str], vectors: Array | None = None) -> None:
        self._vectors = vectors
        parts = [_triples(some) for some in pieces(texts, _TEXTS_AT_ONCE)] or [_triples([])]
        sizes, triples = (np.concatenate(each) for each in zip(*parts, strict=True))
        del parts
        self._count = len(sizes)
        self._known, self._spread = np.unique(triples, return_counts=True)
        self._rarity = (np.log((1 + self._count) / (1 + self._spread)) + 1).astype(np.float32)
        # Each row's triples lie together, and so do each triple's rows.
        self._triples = np.searchsorted(self._known, triples).astype(np.int32)
        rows = np.repeat(np.arange(self._count, dtype=np.int32), sizes)
        self._rows = rows[np.argsort(self._triples, kind="stable")]
        self._row_starts, self._triple_starts = (np.concatenate([[0], np.cumsum(n)]) for n in (sizes, self._spread))
        self._lengths = np.sqrt(np.bincount(rows, self._rarity[self._triples] ** 2, self._count)).clip(1e-9)

    def nearest(
        self,
        text: str,
        limit: int,
        vector: Array | None = None,
        *,
        before: int | None = None,
        without: Collection[int] = (),
    ) -> list[int]:
        """Indices, the nearest first. Rows with nothing in common come last, in their order."""
        end = self._count if before is None else min(before, self._count)
        wanted, most = _triples([text])[1], _WEIGHED_IN_FULL + 2 * limit
        own = np.searchsorted(self._known, wanted)
        own = own[own < len(self._known)]
        own = own[self._known[own] == wanted[: len(own)]]
        barred = np.fromiter(without, int)
        rows = np.union1d(self._by_rare_triples(own, end, barred, most), np.arange(min(end, limit + len(barred))))
        cosines = None if vector is None or self._vectors is None else self._vectors[:end] @ vector
        if cosines is not None:
            rows = np.union1d(rows, _best(cosines, most + len(barred)))
        if not len(rows := np.setdiff1d(rows, barred, assume_unique=True) if len(barred) else rows):
            return []
        scores = self._weighed(own, rows)
        if cosines is not None:
            scores = fused(scores, cosines[rows], _LETTERS_BESIDE_MEANING)
        return list(map(int, rows[np.argsort(-scores.round(6), kind="stable")[:limit]]))

    def _by_rare_triples(self, own: Array, end: int, barred: Array, most: int) -> Array:
        own = own[np.argsort(self._spread[own], kind="stable")]
        own = own[: max(int(np.searchsorted(np.cumsum(self._spread[own]), _MOST_VISITS)), 1)]
        sizes = self._spread[own]
        visited = self._rows[_spans(self._triple_starts[own], sizes)]
        sums = np.bincount(visited, np.repeat(self._rarity[own] ** 2, sizes), self._count)
        sums[barred] = 0
        rows = np.flatnonzero(sums[:end] > 0)
        return rows[_best(sums[rows] / self._lengths[rows], most)]

    def _weighed(self, own: Array, rows: Array) -> Array:
        sizes = self._row_starts[rows + 1] - self._row_starts[rows]
        theirs = self._triples[_spans(self._row_starts[rows], sizes)]
        weights = np.isin(theirs, own) * self._rarity[theirs] ** 2
        return np.asarray(np.bincount(np.repeat(np.arange(len(rows)), sizes), weights, len(rows)) / self._lengths[rows])


def _triples(texts: list[str]) -> tuple[Array, Array]:
    """How many different ones each text has, and a number for each of those, rising within a text."""
    padded = [f" {plain_text(text[:_COMPARED_CHARACTERS])} " for text in texts]
    letters = np.frombuffer("".join(padded).encode("utf-32-le", "replace"), np.uint32).astype(np.uint64)
    rows = np.repeat(np.arange(len(texts), dtype=np.uint64), [len(text) for text in padded])
    numbers = (letters[:-2] << 42 | letters[1:-1] << 21 | letters[2:]) * np.uint64(0x9E3779B97F4A7C15) >> 32
    both = np.sort((rows[2:] << 32 | numbers)[rows[2:] == rows[:-2]])
    both = both[np.append(True, both[1:] != both[:-1])[: len(both)]]
    return np.bincount((both >> 32).astype(int), minlength=len(texts)), both.astype(np.uint32)


def _spans(starts: Array, sizes: Array) -> Array:
    """The indices of all these stretches, one after the other."""
    return np.asarray(np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum()))


def _best(scores: Array, most: int) -> Array:
    return np.argpartition(-scores, most)[:most] if len(scores) > most else np.arange(len(scores))
