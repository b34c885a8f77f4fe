"""BERT's forward pass in numpy. On many short texts its matrix products are several times as fast as llama.cpp's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from gguf import GGMLQuantizationType, GGUFReader, PoolingType
from numpy.typing import NDArray

Matrix: TypeAlias = NDArray[Any]

_TOKENS_AT_ONCE = 1536
_ROWS_IN_CACHE = 64
_EMBEDDING_PARTS = {
    "token_embd.weight",
    "token_types.weight",
    "position_embd.weight",
    "token_embd_norm.weight",
    "token_embd_norm.bias",
}
_LAYER_PARTS = (
    "attn_q",
    "attn_k",
    "attn_v",
    "attn_output",
    "attn_output_norm",
    "ffn_up",
    "ffn_down",
    "layer_output_norm",
)


class Encoder:
    def __init__(self, weights: dict[str, Matrix], layers: int, heads: int, epsilon: float, is_mean: bool) -> None:
        self._weights, self._layers, self._heads = weights, layers, heads
        self._epsilon, self._is_mean = epsilon, is_mean

    @classmethod
    def load(cls, file: Path) -> Encoder | None:
        """None unless the file has a plain BERT in 32-bit floats, as a converted one does."""
        try:
            reader = GGUFReader(file)
            layers, heads, epsilon, pooling = (
                reader.fields[f"bert.{name}"].contents()
                for name in ("block_count", "attention.head_count", "attention.layer_norm_epsilon", "pooling_type")
            )
        except (KeyError, ValueError):
            return None
        weights = {t.name: np.asarray(t.data) for t in reader.tensors if t.tensor_type == GGMLQuantizationType.F32}
        parts = {
            f"blk.{n}.{part}.{kind}" for n in range(layers) for part in _LAYER_PARTS for kind in ("weight", "bias")
        }
        is_plain = weights.keys() == parts | _EMBEDDING_PARTS and len(weights) == len(reader.tensors)
        if not is_plain or pooling not in (PoolingType.MEAN, PoolingType.CLS):
            return None
        return cls(weights, layers, heads, epsilon, pooling == PoolingType.MEAN)

    def vectors(self, texts: Sequence[list[int]]) -> Matrix:
        """For a `batch` of tokenized texts. They lie end to end, so that none is padded."""
        weights = self._weights
        runs = [(length, len(list(same))) for length, same in groupby(map(len, texts))]
        state = weights["token_embd.weight"][np.concatenate(texts)] + weights["token_types.weight"][0]
        state += weights["position_embd.weight"][np.concatenate([np.arange(len(text)) for text in texts])]
        self._normalize(state, "token_embd_norm")
        for layer in (f"blk.{number}." for number in range(self._layers)):
            state += self._dense(self._attend(state, layer, runs), f"{layer}attn_output")
            self._normalize(state, f"{layer}attn_output_norm")
            state += self._dense(_gelu(self._dense(state, f"{layer}ffn_up")), f"{layer}ffn_down")
            self._normalize(state, f"{layer}layer_output_norm")
        starts = np.cumsum([0, *map(len, texts[:-1])])
        pooled = np.add.reduceat(state, starts) if self._is_mean else state[starts]
        return np.asarray(pooled / np.linalg.norm(pooled, axis=1, keepdims=True))

    def _attend(self, state: Matrix, layer: str, runs: list[tuple[int, int]]) -> Matrix:
        parts = [self._dense(state, f"{layer}attn_{part}") for part in "qkv"]
        size, start = state.shape[1] // self._heads, 0
        parts[0] *= size**-0.5
        for length, count in runs:
            end = start + length * count
            query, key, value = (p[start:end].reshape(count, length, -1, size).swapaxes(1, 2) for p in parts)
            shares = key @ query.swapaxes(2, 3)
            shares -= shares.max(axis=2, keepdims=True)
            # Without the floor, products become subnormal numbers, which processors are very slow with.
            np.exp(np.maximum(shares, -50, out=shares), out=shares)
            shares /= shares.sum(axis=2, keepdims=True)
            query[...] = shares.swapaxes(2, 3) @ value
            start = end
        return parts[0]

    def _dense(self, state: Matrix, name: str) -> Matrix:
        result: Matrix = state @ self._weights[f"{name}.weight"].T
        result += self._weights[f"{name}.bias"]
        return result

    def _normalize(self, state: Matrix, name: str) -> None:
        state -= state.mean(axis=1, keepdims=True)
        state *= (np.einsum("ij,ij->i", state, state)[:, None] / state.shape[1] + self._epsilon) ** -0.5
        state *= self._weights[f"{name}.weight"]
        state += self._weights[f"{name}.bias"]


def batches(texts: Sequence[list[int]]) -> Iterator[list[int]]:
    """Indices, with texts of one length together."""
    batch: list[int] = []
    for index in sorted(range(len(texts)), key=lambda index: len(texts[index])):
        batch.append(index)
        if len(batch) * len(texts[index]) >= _TOKENS_AT_ONCE:
            yield batch
            batch = []
    if batch:
        yield batch


def _gelu(values: Matrix) -> Matrix:
    """In place, and in the same approximation as llama.cpp."""
    for start in range(0, len(values), _ROWS_IN_CACHE):
        part = values[start : start + _ROWS_IN_CACHE]
        gate = part * part
        gate *= 0.035677408
        gate += 0.7978845608
        gate *= part
        np.tanh(gate, out=gate)
        gate += 1
        part *= gate
        part *= 0.5
    return values
