"""`iota` as a constant, or a long one as the sum of a column and a row."""

import math
from collections.abc import Iterator

import numpy as np

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.host import Operation
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import I32, DType, element_type, static_shape
from shlo_patterns.expand.expansion import Expansion, Recipe

_MAX_CONSTANT = 4096


class ExpandIota(Expansion):
    root = ("stablehlo.iota", "stablehlo.dynamic_iota")

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        shape, dtype = static_shape(op.result, "result"), element_type(op.result)
        dim = op.attributes["iota_dimension"].value
        yield Recipe("a constant", lambda b, *_: _count(b, shape[dim], dtype).broadcast(shape, [dim]))


def _count(b: Builder, length: int, dtype: DType) -> Tensor:
    if length <= _MAX_CONSTANT:
        return b.constant(np.arange(length), dtype)
    rows = b.constant(np.arange(0, length, _MAX_CONSTANT)[:, None], I32)
    grid = rows + b.constant(np.arange(_MAX_CONSTANT), I32)
    return grid.reshape([math.prod(grid.shape)])[:length].astype(dtype)
