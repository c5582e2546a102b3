"""Sorts and the positions of extremes, in PyTorch's order: NaN is the greatest, and the first of equals wins."""

import numpy as np

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import I32, Array
from shlo_patterns.torch.arrays import at_least_1d, crop, wrap_dim
from shlo_patterns.torch.pattern import AtenPattern, Call


def sort_along(b: Builder, x: Tensor, dim: int, *, descending: bool = False) -> list[Tensor]:
    """A stable sort: the values, and where each came from."""
    if x.dtype.is_complex:
        raise Decline("complex numbers have no order")

    def precedes(first: Tensor, second: Tensor, *_: Tensor) -> list[Tensor]:
        low, high = (second, first) if descending else (first, second)
        return [(low < high) | (b.equal(low, low) & b.not_equal(high, high)) if x.dtype.is_float else low < high]

    operands = [x, b.iota(x.sizes(), dim, I32)]
    comparator = b.region([b.type((), operand.dtype) for operand in operands for _ in range(2)], precedes)
    types = [operand.value.type for operand in operands]
    return b.results(b.create("stablehlo.sort", operands, types, {"dimension": dim, "is_stable": True}, [comparator]))


def _sorted_array(x: Array, dim: int, *, descending: bool) -> list[Array]:
    x = np.atleast_1d(x)
    keys = x.astype(np.float64) if x.dtype.kind not in "biu" else x
    if descending:  # Reversed twice, so that equals stay in order.
        order = x.shape[dim] - 1 - np.flip(np.argsort(np.flip(keys, dim), dim, kind="stable"), dim)
    else:
        order = np.argsort(keys, dim, kind="stable")
    return [np.take_along_axis(x, order, dim), order]


class LowerSort(AtenPattern):
    """sort as a stable stablehlo.sort."""

    ops = ("sort",)

    def lower(self, b: Builder, call: Call, x: Tensor, dim: int, descending: bool) -> list[Tensor]:
        results = sort_along(b, at_least_1d(x), wrap_dim(dim, x.rank), descending=descending)
        return results if x.rank else [result.reshape([]) for result in results]

    def compute(self, call: Call, x: Array, dim: int, descending: bool) -> list[Array]:
        return [result.reshape(x.shape) for result in _sorted_array(x, dim, descending=descending)]
