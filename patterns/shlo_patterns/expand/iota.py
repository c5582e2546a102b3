"""`iota` as a constant, or a long one as the sum of a column and a row."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.host import Operation
from shlo_patterns.core.tensor import Size, Tensor
from shlo_patterns.core.types import DYNAMIC, I32, DType, element_type, shape_of, static_shape
from shlo_patterns.expand.expansion import Expansion, Recipe

_MAX_CONSTANT = 4096


class ExpandIota(Expansion):
    root = ("stablehlo.iota", "stablehlo.dynamic_iota")

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        dtype, dim = element_type(op.result), op.attributes["iota_dimension"].value
        if "idle" in self.illegal_forms(op):
            yield Recipe("zeros", lambda b, *sizes: b.constant(0, dtype).broadcast(_spans(op, *sizes)))
        if DYNAMIC in shape_of(op.result) and (len(shape_of(op.result)) > 1 or dtype != I32):
            yield Recipe("a broadcast of one row of i32", partial(_spread_row, op, dim))
        shape = static_shape(op.result, "result")
        yield Recipe("a constant", lambda b, *_: _count(b, shape[dim], dtype).broadcast(shape, [dim]))


def _spans(op: Operation, *sizes: Tensor) -> list[Size]:
    """The sizes of the result. Only a `dynamic_iota` has an operand."""
    return [sizes[0][at].astype(I32) if size == DYNAMIC else size for at, size in enumerate(shape_of(op.result))]


def _spread_row(op: Operation, dim: int, b: Builder, sizes: Tensor) -> Tensor:
    spans = _spans(op, sizes)
    row, shape = b.iota([spans[dim]], 0, I32), shape_of(op.result)
    if len(shape) > 1:
        places = {"broadcast_dimensions": [dim], "known_nonexpanding_dimensions": [0]}
        row = b.op("dynamic_broadcast_in_dim", [row, b.shape_tensor(spans)], shape, I32, **places)
    return row.astype(element_type(op.result))


def _count(b: Builder, length: int, dtype: DType) -> Tensor:
    if length <= _MAX_CONSTANT:
        return b.constant(np.arange(length), dtype)
    rows = b.constant(np.arange(0, length, _MAX_CONSTANT)[:, None], I32)
    grid = rows + b.constant(np.arange(_MAX_CONSTANT), I32)
    return grid.reshape([math.prod(grid.shape)])[:length].astype(dtype)
