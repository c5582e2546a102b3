"""Embedding lookups and their gradients."""

import numpy as np

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.tensor import Size, Tensor
from shlo_patterns.core.types import I32, Array
from shlo_patterns.torch.pattern import AtenPattern, Call
from shlo_patterns.torch.semantics import references
from shlo_patterns.torch.semantics.arrays import along, as_size
from shlo_patterns.torch.semantics.places import subscripted


def rows_of(b: Builder, table: Tensor, rows: Tensor) -> Tensor:
    return subscripted(b, table, {0: rows}).read(b, table)


def summed_by_row(b: Builder, sizes: list[Size], rows: Tensor, values: Tensor) -> Tensor:
    """A table of zeros with `values` added to its `rows`. A row of -1 is left out."""
    table = b.full([*map(as_size, sizes)], 0, values.dtype)
    return subscripted(b, table, {0: rows}).write(b, table, values, "sum")


def occurrences(b: Builder, count: Size, rows: Tensor) -> Tensor:
    return summed_by_row(b, [count], rows, b.constant(1, I32))


def without_padding(b: Builder, rows: Tensor, indices: Tensor, padding_idx: int) -> Tensor:
    """`rows`, with -1 where `indices` names the padding row."""
    return rows if padding_idx < 0 else b.select(b.equal(indices, padding_idx), -1, rows)


def make_row_count_valid(num_weights: Array | int) -> int:
    """A small number of rows, where that number is an input."""
    if isinstance(num_weights, np.ndarray):
        num_weights[...] = num_weights % 7 + 1
    return int(num_weights)


class LowerEmbedding(AtenPattern):
    """embedding as one gather of rows."""

    ops = ("embedding",)

    def lower(self, b: Builder, call: Call, weight: Tensor, indices: Tensor, *gradient_options: object) -> Tensor:
        return rows_of(b, weight, indices)

    def compute(self, call: Call, weight: Array, indices: Array, *_: object) -> Array:
        return np.asarray(weight[indices])

    def make_valid(self, call: Call, weight: Array, indices: Array, *_: object) -> None:
        references.into_range(indices, len(weight))


class LowerEmbeddingBackward(AtenPattern):
    """An embedding's gradient as one scatter that adds rows."""

    ops = ("embedding_dense_backward",)

    def lower(
        self,
        b: Builder,
        call: Call,
        grad: Tensor,
        indices: Tensor,
        num_weights: Size,
        padding_idx: int,
        scale_grad_by_freq: bool,
    ) -> Tensor:
        if grad.rank != indices.rank + 1:
            raise Decline(f"the gradient has rank {grad.rank}, and the indices {indices.rank}")
        if scale_grad_by_freq:
            counts = rows_of(b, occurrences(b, num_weights, indices), indices)
            grad = grad * along(1 / counts.astype(grad.dtype), grad, range(indices.rank))
        rows = without_padding(b, indices, indices, padding_idx)
        return summed_by_row(b, [num_weights, grad.size(-1)], rows, grad)

    def compute(
        self, call: Call, grad: Array, indices: Array, num_weights: int, padding_idx: int, scale_grad_by_freq: bool
    ) -> Array:
        if scale_grad_by_freq:
            counts = np.bincount(indices.ravel())[indices].astype(grad.dtype)
            grad = grad * np.reciprocal(counts)[..., None]
        table, kept = np.zeros((int(num_weights), grad.shape[-1]), grad.dtype), indices != padding_idx
        return references.write(table, (indices[kept],), grad[kept], call.dtype, "sum")

    def rounds_freely(self, call: Call) -> bool:
        return bool(call.arguments[4])

    def make_valid(self, call: Call, grad: Array, indices: Array, num_weights: Array | int, *_: object) -> None:
        references.into_range(indices, make_row_count_valid(num_weights))
