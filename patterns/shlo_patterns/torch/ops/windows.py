"""Pooling, as a reduction over sliding windows."""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shlo_patterns.core.builder import Builder, TensorFunction
from shlo_patterns.core.constants import dense_attribute
from shlo_patterns.core.host import Attribute
from shlo_patterns.core.tensor import Scalar, Tensor, product
from shlo_patterns.core.types import DYNAMIC, I32, I64, Shape
from shlo_patterns.torch.pattern import AtenLowering, Call
from shlo_patterns.torch.semantics.arrays import along, widened
from shlo_patterns.torch.semantics.places import combiner, identity


def per_dimension(count: int, *arguments: Sequence[int]) -> list[list[int]]:
    """PyTorch takes one number for all spatial dimensions, or one for each."""
    return [list(numbers) * count if len(numbers) == 1 else list(numbers) for numbers in arguments]


def padding_attribute(b: Builder, sides: Sequence[tuple[int, int]]) -> Attribute:
    return dense_attribute(np.array(sides, np.int64), b.type([len(sides), 2], I64))


@dataclass(frozen=True)
class Window:
    """How a window slides along one dimension."""

    size: int = 1
    stride: int = 1
    low: int = 0
    high: int = 0
    dilation: int = 1


def reduce_windows(
    b: Builder,
    operands: Sequence[Tensor],
    starts: Sequence[Scalar],
    windows: Sequence[Window],
    shape: Shape,
    combine: TensorFunction,
) -> list[Tensor]:
    inits = [b.constant(start, x.dtype) for start, x in zip(starts, operands, strict=True)]
    attributes = {
        "window_dimensions": [window.size for window in windows],
        "window_strides": [window.stride for window in windows],
        "window_dilations": [window.dilation for window in windows],
        "padding": padding_attribute(b, [(window.low, window.high) for window in windows]),
    }
    body, types = b.region([x.value.type for x in inits] * 2, combine), [b.type(shape, x.dtype) for x in operands]
    return b.results(b.create("stablehlo.reduce_window", [*operands, *inits], types, attributes, [body]))


def fold_windows(b: Builder, x: Tensor, reduce: str, windows: Sequence[Window], shape: Shape) -> Tensor:
    kind, start = combiner(reduce, x.dtype), identity(reduce, x.dtype)
    return reduce_windows(b, [x], [start], windows, shape, lambda lhs, rhs: [b.elementwise(kind, lhs, rhs)])[0]


def _spatial_dims(call: Call) -> range:
    """The last dimensions, of which an op such as `max_pool2d` has the number in its name."""
    return range(len(call.shape) - int(call.name.partition("pool")[2][0]), len(call.shape))


def _pooling_windows(
    call: Call, x: Tensor, kernel: list[int], stride: list[int], padding: list[int], dilation: list[int], ceil: bool
) -> list[Window]:
    dims = _spatial_dims(call)
    windows = [Window()] * dims[0]
    for dim, size, step, low, gap in zip(
        dims, *per_dimension(len(dims), kernel, stride or kernel, padding, dilation), strict=True
    ):
        span, high = (size - 1) * gap + 1, low
        # With `ceil_mode` the last window may hang over the end, but it may not start in the padding.
        if ceil and DYNAMIC in (x.shape[dim], call.shape[dim]):
            high = min(low + step - 1, span - 1)
        elif ceil:
            high = max(low, (call.shape[dim] - 1) * step + span - x.shape[dim] - low)
        windows.append(Window(size, step, low, high, gap))
    return windows


class LowerMaxPool(AtenLowering):
    """Max pooling as reduce_window, with a second one for the positions if they are used."""

    ops = tuple(f"max_pool{rank}d{suffix}" for rank in (1, 2, 3) for suffix in ("", "_with_indices"))

    def lower(
        self,
        b: Builder,
        call: Call,
        x: Tensor,
        kernel: list[int],
        stride: list[int],
        padding: list[int],
        dilation: list[int],
        ceil_mode: bool,
    ) -> list[Tensor]:
        windows, dims = _pooling_windows(call, x, kernel, stride, padding, dilation, ceil_mode), _spatial_dims(call)
        values = fold_windows(b, x, "amax", windows, call.shape)
        overlap = any(
            window.stride < window.size and size != 1 for window, size in zip(windows, call.shape, strict=True)
        )
        if x.dtype.is_float and not overlap:  # XLA CPU runs such windows as a reduction, which drops NaN.
            holds_nan = fold_windows(b, b.not_equal(x, x).astype(x.dtype), "amax", windows, call.shape)
            values = b.select(holds_nan > 0, math.nan, values)
        if len(call.results) == 1:
            return [values]

        def winner(lhs: Tensor, lhs_place: Tensor, rhs: Tensor, rhs_place: Tensor) -> list[Tensor]:
            """PyTorch takes the first of equal numbers, and the last NaN."""
            by_number = (lhs > rhs) | (b.equal(lhs, rhs) & (lhs_place < rhs_place))
            wins = by_number | (b.not_equal(lhs, lhs) & (b.equal(rhs, rhs) | (lhs_place > rhs_place)))
            return [b.select(wins, lhs, rhs), b.select(wins, lhs_place, rhs_place)]

        plane = [x.size(dim) for dim in dims]
        places = along(b.iota([product(plane)], 0, I32).reshape(plane), x, dims)
        starts = [identity("amax", x.dtype), I32.limits[1]]
        return [values, reduce_windows(b, [x, places], starts, windows, call.shape, winner)[1]]


class LowerAveragePool(AtenLowering):
    """Average pooling as reduce_window, divided by the number of elements that PyTorch counts in each window."""

    ops = ("avg_pool1d", "avg_pool2d", "avg_pool3d")

    def lower(
        self,
        b: Builder,
        call: Call,
        x: Tensor,
        kernel: list[int],
        stride: list[int],
        padding: list[int],
        ceil_mode: bool,
        count_include_pad: bool,
        divisor_override: int | None = None,
    ) -> Tensor:
        windows = _pooling_windows(call, x, kernel, stride, padding, [1], ceil_mode)
        sums = fold_windows(b, widened(x), "sum", windows, call.shape)
        if divisor_override is not None:
            return b.divide(sums, divisor_override)
        counts: list[Tensor | int] = []
        for dim, window in enumerate(windows):
            margin = window.low if count_include_pad else 0
            if window.high == margin:
                counts.append(window.size)
            else:
                starts = b.iota([sums.size(dim)], 0, I32) * window.stride - window.low
                inside = b.minimum(starts + window.size, x.size(dim) + margin) - b.maximum(starts, -margin)
                counts.append(along(inside.astype(sums.dtype), sums, [dim]))
        return b.divide(sums, functools.reduce(operator.mul, counts))
