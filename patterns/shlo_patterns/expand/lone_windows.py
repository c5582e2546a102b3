"""A convolution, a pool or a slice that has only one window along a dimension needs no stride there."""

from collections.abc import Iterator
from functools import partial

from shlo_patterns.core.attributes import integers, padding_attribute
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import DYNAMIC, shape_of
from shlo_patterns.emit.convolutions import Convolution
from shlo_patterns.emit.windows import Window, read_windows
from shlo_patterns.expand.expansion import Expansion, Recipe

_WITHOUT_STRIDE = "the same op, without that stride"


class ExpandLoneWindow(Expansion):
    root = ("stablehlo.convolution", "stablehlo.reduce_window", "stablehlo.slice")

    def concerns(self, op: Operation) -> bool:
        return "idle_stride" in self.illegal_forms(op)

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        if op.name == "stablehlo.slice":
            yield Recipe(_WITHOUT_STRIDE, partial(_slice, op))
            return
        lengths = list(shape_of(op.operands[0]))
        if op.name == "stablehlo.convolution":
            conv = Convolution.of_any_input(op)
            windows, lengths = conv.windows, [lengths[dim] for dim in conv.input.spatial]
        else:
            sizes = integers(op, "window_dimensions")
            windows = read_windows(op, shape_of(op.results[0]), sizes, "window_dilations", "base_dilations")
        yield Recipe(_WITHOUT_STRIDE, partial(_with_windows, op, [*map(_fitted, windows, lengths)]))


def _slice(op: Operation, b: Builder, x: Tensor) -> Tensor:
    shape, starts = shape_of(op.result), integers(op, "start_indices")
    strides = [1 if size == 1 else stride for size, stride in zip(shape, integers(op, "strides"), strict=True)]
    ends = zip(shape, starts, integers(op, "limit_indices"), strict=True)
    limits = [start + 1 if size == 1 else limit for size, start, limit in ends]
    return b.op("slice", [x], shape, x.dtype, start_indices=starts, limit_indices=limits, strides=strides)


def _fitted(window: Window, length: int) -> Window:
    """The padding at the end changes so that a lone window ends where the padded input does."""
    if window.count != 1 or window.stride == 1:
        return window
    if length == DYNAMIC:
        raise Decline("it has a dynamic size under its one window")
    span, spread = (window.size - 1) * window.dilation + 1, max((length - 1) * window.base_dilation + 1, 0)
    return window._replace(stride=1, high=span - window.low - spread)


def _with_windows(op: Operation, windows: list[Window], b: Builder, *operands: Tensor) -> list[Tensor]:
    padding = padding_attribute(b, [(window.low, window.high) for window in windows])
    copy = b.clone(op, {})
    copy.attributes["padding"] = padding
    copy.attributes["window_strides"] = b.ir.DenseI64ArrayAttr.get([window.stride for window in windows])
    return b.results(copy)
