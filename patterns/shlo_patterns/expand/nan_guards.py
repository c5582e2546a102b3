"""Guards that bring back the NaN which a back end's maximum, argmax, exponential or pooling loses.

They are arithmetic, since comparisons and selects are many times slower in LiteRT's kernels.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from functools import partial

from shlo_patterns.analysis.activations import logistic_argument
from shlo_patterns.analysis.bounds import greatest_finite
from shlo_patterns.analysis.regions import reduction_kind
from shlo_patterns.core.attributes import comparison_direction, integers, padding_attribute
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.host import Operation
from shlo_patterns.core.pattern import Contract
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import shape_of
from shlo_patterns.core.walking import body_of, own_attributes, producer
from shlo_patterns.emit.convolutions import Convolution, Layout
from shlo_patterns.emit.dynamic import trimmed
from shlo_patterns.emit.layout import with_size
from shlo_patterns.emit.windows import Window, read_windows
from shlo_patterns.expand.expansion import Expansion, Recipe, again
from shlo_patterns.expand.hidden_constants import hidden_number
from shlo_patterns.target.barriers import before_barriers
from shlo_patterns.target.non_finite_forms import (
    KERNEL_TAPS,
    clips_infinities,
    is_finite,
    is_identity,
    may_be_nan,
    may_be_one_number,
    may_return_start,
    pooled_dims,
)

_LANES = 4


def _bounded(b: Builder, x: Tensor) -> Tensor:
    """NaN where x is, and otherwise a number so small that no sum of such overflows."""
    return b.elementwise("tanh", x)


def _marker(bounded: Tensor) -> Tensor:
    """NaN for NaN, and otherwise 0. To subtract that changes no value, not even -0."""
    return bounded - bounded


class GuardExtreme(Expansion):
    root = ("stablehlo.maximum", "stablehlo.minimum")

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        if "nan" not in self.illegal_forms(op):
            return
        for place, operand in enumerate(op.operands):
            if is_identity(operand, op):
                yield Recipe("its other operand", lambda b, *operands, kept=1 - place: operands[kept])
        at_risk = [place for place, operand in enumerate(op.operands) if may_be_nan(operand)]

        def guarded(b: Builder, *operands: Tensor) -> Tensor:
            total = functools.reduce(operator.add, (_bounded(b, operands[place]) for place in at_risk))
            return again(op, b, *operands)[0] - _marker(total)

        if at_risk:
            yield Recipe("itself with a guard for NaN", guarded, _relying_on_bounds(len(at_risk) < 2))


def _relying_on_bounds(relies: bool) -> Contract:
    """Cut out of the module, an operand that we know to be finite can be anything."""
    return Contract(assumes_finite=relies)


class GuardExponential(Expansion):
    """exp(x) is at least x, and the maximum of two tensors keeps a NaN in its second operand."""

    root = "stablehlo.exponential"

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        forms = self.illegal_forms(op)
        guards: dict[str, Callable[[Builder, Tensor], Tensor]] = {}
        if "nan" not in forms:
            guards["itself"] = lambda b, x: again(op, b, x)[0]
        limits = [rule.above_rank for rule in self.target.rules_for("stablehlo.maximum") if rule.above_rank is not None]
        has_maximum = all(len(shape_of(op.result)) <= limit for limit in limits)
        if has_maximum and not may_be_one_number(before_barriers(op.operands[0])):
            guards["its maximum with its operand"] = lambda b, x: b.maximum(again(op, b, x)[0], x)
        guards["itself with a guard for NaN"] = lambda b, x: again(op, b, x)[0] - _marker(_bounded(b, x))
        for name, guard in guards.items():
            if "far" in forms:
                build = partial(_squared_half, guard)
                yield Recipe(f"{name}, at x / 2 and squared", build, Contract(_approximates=True))
            elif "nan" in forms:
                yield Recipe(name, guard)


def _squared_half(exponential: Callable[[Builder, Tensor], Tensor], b: Builder, x: Tensor) -> Tensor:
    """A kernel that overflows too early then does so only where the square overflows anyway."""
    root = exponential(b, x * 0.5)
    return root * root


class FuseLogistic(Expansion):
    root = "stablehlo.divide"

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        if self.illegal_forms(op) and (found := logistic_argument(op)):
            x, steps = found
            contract = Contract(relies_on=steps, _approximates=True)
            yield Recipe("logistic", lambda b, *_: b.elementwise("logistic", b.tensor(x)), contract)


class GuardReduce(Expansion):
    root = "stablehlo.reduce"

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        if self.illegal_forms(op) == {"nan"}:
            is_argmax = len(op.results) == 2
            contract = Contract(relies_on=tuple(filter(None, [producer(op.operands[1])] * is_argmax)))
            yield Recipe("itself with a guard for NaN", partial(_argmax if is_argmax else _reduce, op), contract)


def _reduce(op: Operation, b: Builder, x: Tensor, start: Tensor) -> Tensor:
    return again(op, b, x, start)[0] - _marker(b.reduce(_bounded(b, x), "add", 0, integers(op, "dimensions")))


def _argmax(op: Operation, b: Builder, x: Tensor, *others: Tensor) -> list[Tensor]:
    """The first NaN wins, which a second search finds among flags."""
    is_nan = b.not_equal(x, x)
    flags = is_nan.astype(x.dtype)
    is_minimum = comparison_direction(body_of(op).operations[0].operation) == "LT"
    flag, first_nan = again(op, b, -flags if is_minimum else flags, *others)
    best, index = again(op, b, b.select(is_nan, 0, x), *others)
    has_nan = b.not_equal(flag, 0)
    return [b.select(has_nan, math.nan, best), b.select(has_nan, first_nan, index)]


class GuardWindows(Expansion):
    root = "stablehlo.reduce_window"

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        forms = self.illegal_forms(op)
        if forms == {"nan"} and not clips_infinities(op):
            yield Recipe("itself with a guard for NaN and infinities", partial(_extreme_of_windows, op))
        elif forms == {"pooling_sum"} and (spatial := pooled_dims(op)):
            rows, columns = (integers(op, "window_dimensions")[dim] for dim in spatial)
            if (at_once := rows * columns in KERNEL_TAPS) or {rows, columns} <= set(KERNEL_TAPS):
                build = partial(_convolved, op, spatial, at_once)
                yield Recipe("a convolution with ones", build, Contract(reorders_floats=True))


def _extreme_of_windows(op: Operation, b: Builder, x: Tensor, start: Tensor) -> Tensor:
    def window_sums(terms: Tensor) -> Tensor:
        zero = b.constant(0, x.dtype)
        body = b.region([zero.value.type] * 2, lambda lhs, rhs: [lhs + rhs])
        return b.results(b.create(op.name, [terms, zero], [op.result.type], own_attributes(op), [body]))[0]

    [extreme] = again(op, b, x, start)
    if not may_return_start(op):
        return extreme - _marker(window_sums(_bounded(b, x)))
    # A term is 0 for the infinity of the start, and otherwise 1. So the logarithm is -inf where all of a window
    # is that infinity, NaN where it has a NaN, and elsewhere 0.
    is_maximum = reduction_kind(op) == "maximum"
    terms = b.minimum(b.maximum(x * (0.5 if is_maximum else -0.5) + greatest_finite(x.dtype), 0), 1)
    marker = b.elementwise("log", b.minimum(window_sums(terms), 1))
    return extreme - (abs(marker) if is_maximum else marker)


def _convolved(op: Operation, spatial: tuple[int, int], at_once: bool, b: Builder, x: Tensor, _: Tensor) -> Tensor:
    """If not `at_once`, it sums along one dimension and then along the other."""
    sizes = integers(op, "window_dimensions")
    windows = read_windows(op, shape_of(op.result), sizes, "window_dilations", "base_dilations")
    rows, columns = (windows[dim] for dim in spatial)
    image = Layout(0, 1 if spatial[0] == 2 else 3, list(spatial))
    passes = [[rows, columns]]
    if not at_once:
        passes = [[rows, Window(x.shape[spatial[1]], 1)], [Window(rows.count, 1), columns]]
    for pair in passes:
        channels = x.shape[image.feature]
        ones = b.full([pair[0].size, pair[1].size, 1, channels], 1, x.dtype)
        x = Convolution(op, image, Layout(3, 2, [0, 1]), image, pair, [False, False], channels, 1).build(b, x, ones)
    return x


class GuardConvolution(Expansion):
    """Half of the result is clipped to the largest float only if twice that is infinite too."""

    root = "stablehlo.convolution"

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        if self.illegal_forms(op) not in ({"saturating"}, {"filler_taps"}):
            return
        conv, contract = Convolution.of_any_input(op), Contract(reorders_floats=True)
        is_depthwise = shape_of(op.operands[1])[conv.kernel.feature] == 1
        if is_depthwise and shape_of(op.operands[1])[conv.kernel.batch] % _LANES:
            yield Recipe("a part of itself with more channels", partial(_in_whole_vectors, conv), contract)
        yield Recipe("twice itself with half the kernel", partial(_twice_half, conv), contract)


def _in_whole_vectors(conv: Convolution, b: Builder, x: Tensor, kernel: Tensor) -> Tensor:
    """The general depthwise kernel keeps a NaN in a whole vector of results, and loses it in those left over."""
    groups, features = conv.feature_groups, kernel.shape[conv.kernel.batch]
    more_groups = -groups % _LANES
    more_features = more_groups * features // groups
    operands = [
        b.pad(x, 0, conv.input.feature, high=more_groups),
        b.pad(kernel, 0, conv.kernel.batch, high=more_features),
    ]
    type_ = b.type(with_size(shape_of(conv.op.result), conv.output.feature, features + more_features), x.dtype)
    [wide] = b.rebuild(conv.op, operands, [type_], feature_group_count=groups + more_groups)
    return trimmed(b, wide, conv.output.feature, 0, more_features)


def _twice_half(conv: Convolution, b: Builder, x: Tensor, kernel: Tensor) -> Tensor:
    """The hidden factors also keep a constant kernel from XNNPACK."""
    op, changes = conv.op, {}
    # The general kernels skip the padding, whose product with an infinite weight is NaN.
    if any(window.low or window.high for window in conv.windows) and not is_finite(kernel.value):
        [x], count = b.barrier([conv.padded(b, x)[1]]), len(conv.windows)
        changes = {"padding": padding_attribute(b, [(0, 0)] * count), "lhs_dilation": [1] * count}
    [half] = b.rebuild(op, [x, kernel * hidden_number(b, 0.5, kernel)], [op.result.type], **changes)
    return half * hidden_number(b, 2, half)
