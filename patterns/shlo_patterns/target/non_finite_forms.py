"""The forms of ops that go wrong only where a value is NaN or infinite. A form does not hold behind its guard.

The guard of a maximum subtracts a *marker*: a tensor that is NaN where an operand was, and otherwise 0.
"""

import math
from collections.abc import Callable

from shlo_patterns.analysis.activations import (
    logistic_argument,
    only_reader,
    readers,
    softmax_of,
    softmax_shifted_by,
)
from shlo_patterns.analysis.bounds import bounds_of, greatest_finite
from shlo_patterns.analysis.folding import (
    is_constant,
    is_uniform_constant,
    may_be_broadcast,
    may_be_empty_mask,
    may_fold_to_splat,
)
from shlo_patterns.analysis.regions import reduction_kind
from shlo_patterns.core.attributes import edge_padding, integers
from shlo_patterns.core.constants import constant_scalar
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.ops import identity_of
from shlo_patterns.core.types import DYNAMIC, element_type, shape_of
from shlo_patterns.core.walking import made_by
from shlo_patterns.target.barriers import after_barriers, before_barriers
from shlo_patterns.target.folding_forms import is_stored
from shlo_patterns.target.idioms import is_argmax
from shlo_patterns.target.loop_forms import is_in_branch

_EXTREMES = ("maximum", "minimum")
_FOLDS = ("stablehlo.reduce", "stablehlo.reduce_window")
_IN_A_MARKER = (
    *_EXTREMES,
    "abs",
    "add",
    "convolution",
    "log",
    "multiply",
    "reduce",
    "reduce_window",
    "subtract",
    "tanh",
)
KERNEL_TAPS = (3, 4, 9, 25)
"""The depthwise kernels of XNNPACK. It fills up a smaller one with taps of 0, which spread NaN and infinities."""
GREATEST_RADICAND = 2.0**126
"""XNNPACK refines r = 1 / sqrt(x) by a step that squares r, which underflows above this."""
_MARKER_DEPTH = 16


def may_be_nan(value: Value) -> bool:
    return element_type(value).is_float and bounds_of(value).may_be_nan


def _is_marked(op: Operation, sources: list[Value]) -> bool:
    """Whether the op's result only goes on less a marker of these values."""
    subtract = only_reader(result := after_barriers(op.results[0]), "subtract")
    if subtract is None or subtract.operands[0] != result:
        return False
    pending, missing = [before_barriers(subtract.operands[1])], set(map(before_barriers, sources))
    if made_by(pending[0], "abs", "log") is None and not is_self_difference(pending[0]):
        return False
    for _ in range(_MARKER_DEPTH):
        steps = filter(None, (made_by(value, *_IN_A_MARKER, "convert") for value in pending))
        pending = list({before_barriers(operand) for step in steps for operand in step.operands})
        missing.difference_update(pending)
        if not (missing and pending):
            break
    return not missing


def is_self_difference(value: Value) -> bool:
    difference = made_by(before_barriers(value), "subtract")
    return difference is not None and len(set(map(before_barriers, difference.operands))) == 1


def is_identity(value: Value, op: Operation) -> bool:
    """Whether a value is the infinity that a `maximum` or a `minimum` ignores."""
    return bool(constant_scalar(value) == identity_of(op.name.removeprefix("stablehlo."), element_type(value)))


def _is_a_bound(value: Value, op: Operation) -> bool:
    """On a dynamic shape, or as the argument of a branch, a constant is a tensor like any other. A ReLU has none."""
    if not is_uniform_constant(value) or not is_finite(value) or DYNAMIC in shape_of(value):
        return False
    return (op.name == "stablehlo.maximum" and bounds_of(value).lies_within(0, 0)) or not is_in_branch(op)


def _extreme_meets_nan(op: Operation) -> bool:
    """Against one constant it is a clamp, which keeps a NaN. So does max(exp(x), x), the guard of an exponential."""
    first, second = op.operands
    if _is_marked(op, [first, second]):
        return False
    if (
        not element_type(first).is_float
        or op.parent.name in _FOLDS
        or _is_a_bound(first, op)
        or _is_a_bound(second, op)
    ):
        return False
    if is_identity(first, op) or is_identity(second, op):
        return not softmax_shifted_by(op)
    at_risk = [operand for operand in (first, second) if may_be_nan(operand)]
    return bool(at_risk) and not (guards_exponential(op) or _is_marked(op, at_risk))


def guards_exponential(op: Operation) -> bool:
    exponential = made_by(before_barriers(op.operands[0]), "exponential") if op.name == "stablehlo.maximum" else None
    x = before_barriers(op.operands[1])
    return exponential is not None and before_barriers(exponential.operands[0]) == x and not may_be_one_number(x)


def may_be_one_number(value: Value) -> bool:
    """XNNPACK swaps the operands of a maximum if the first has one element. A converter moves broadcasts behind it."""
    return set(shape_of(value)) <= {1, DYNAMIC} or may_be_broadcast(value)


def is_in_fused_activation(exponential: Operation) -> bool:
    """Whether it is part of a softmax or a logistic function, which becomes one op."""
    if (softmax := softmax_of(exponential)) and softmax.is_along_rows:
        return True
    add = only_reader(exponential.result, "add")
    return add is not None and (divide := only_reader(add.result, "divide")) is not None and _is_logistic(divide)


def _exponential_meets_nan(op: Operation) -> bool:
    if not element_type(op.result).is_float or is_in_fused_activation(op):
        return False
    guard = only_reader(after_barriers(op.result), "maximum")
    is_guarded = (guard is not None and guards_exponential(guard)) or _is_marked(op, [op.operands[0]])
    return not is_guarded and may_be_nan(op.operands[0])


def _reduce_meets_nan(op: Operation) -> bool:
    x = op.operands[0]
    if is_argmax(op):
        return may_be_nan(x)
    return reduction_kind(op) in _EXTREMES and not (softmax_shifted_by(op) or _is_marked(op, [x])) and may_be_nan(x)


def _window_meets_nan(op: Operation) -> bool:
    x = op.operands[0]
    if reduction_kind(op) not in _EXTREMES or _is_marked(op, [x]):
        return False
    return may_be_nan(x) or may_return_start(op) or clips_infinities(op)


def clips_infinities(op: Operation) -> bool:
    """Whether it is a maximum pool that skips pixels, whose only kernel ends at the largest float."""
    sizes = integers(op, "window_dimensions")
    skips = any(stride > size for stride, size in zip(integers(op, "window_strides"), sizes, strict=False))
    is_pool = reduction_kind(op) == "maximum" and element_type(op.operands[0]).is_float and pooled_dims(op)
    return bool(skips and is_pool and bounds_of(op.operands[0]).may_be_infinite)


def pooled_dims(op: Operation) -> tuple[int, int] | None:
    """The two spatial dimensions, if a `reduce_window` slides over images whose channels are first or last."""
    sizes, shape = integers(op, "window_dimensions"), shape_of(op.operands[0])
    strides, dilations = (integers(op, name, [1] * len(sizes)) for name in ("window_strides", "base_dilations"))
    steps = list(zip(sizes, strides, edge_padding(op, len(sizes)), strict=True))
    if len(sizes) != 4 or max(dilations) > 1 or any(min(padding) < 0 for _, _, padding in steps):
        return None
    for spatial, channels in ((1, 2), 3), ((2, 3), 1):
        if steps[0] == steps[channels] == (1, 1, (0, 0)) and shape[channels] != DYNAMIC:
            return spatial
    return None


def may_return_start(op: Operation) -> bool:
    """Whether a maximum or minimum of windows may give the infinity that it starts from, and has to store that."""
    x, kind = op.operands[0], reduction_kind(op)
    is_plain_pool = kind == "maximum" and pooled_dims(op) and not any(map(any, edge_padding(op, 4)))
    is_plain_pool = is_plain_pool and max(integers(op, "window_dilations", [1])) == 1
    if is_plain_pool or not element_type(x).is_float:
        return False
    start = -math.inf if kind == "maximum" else math.inf
    sizes = integers(op, "window_dimensions")
    # A window may lie in the padding alone, or between the elements of a dilated input.
    has_gaps = max(integers(op, "base_dilations", [1]) + integers(op, "window_dilations", [1]), default=1) > 1
    may_miss = has_gaps or any(max(pad) >= size for pad, size in zip(edge_padding(op, len(sizes)), sizes, strict=True))
    return constant_scalar(op.operands[1]) == start and (may_miss or bounds_of(x).may_be(start))


def _is_pooling_sum(op: Operation) -> bool:
    is_running = shape_of(op.operands[0]) == shape_of(op.results[0]) and any(
        sorted(padding) == [0, size - 1] and size == length > 1
        for padding, size, length in zip(
            edge_padding(op, len(shape_of(op.operands[0]))),
            integers(op, "window_dimensions"),
            shape_of(op.operands[0]),
            strict=True,
        )
    )
    if reduction_kind(op) != "add" or is_running or not pooled_dims(op) or not element_type(op.operands[0]).is_float:
        return False
    return constant_scalar(op.operands[1]) == 0 and not is_finite(op.operands[0])


def is_finite(value: Value) -> bool:
    return not (bounds_of(value).may_be_nan or bounds_of(value).may_be_infinite)


def stores_its_infinity(user: Operation, place: int) -> bool:
    """Whether a converter keeps an infinite constant as this operand. It drops the identity of a fold or a maximum."""
    if user.name in _FOLDS:
        return place < len(user.results) or not (is_argmax(user) or reduction_kind(user) in _EXTREMES)
    if user.name.removeprefix("stablehlo.") in _EXTREMES:
        return not is_identity(user.operands[place], user)
    if user.name.endswith("broadcast_in_dim"):
        return any(stores_its_infinity(use.owner.operation, use.operand_number) for use in user.result.uses)
    return bool(user.name != "stablehlo.get_dimension_size")


def _is_stored_infinity(constant: Operation) -> bool:
    if not element_type(constant.result).is_float or not bounds_of(constant.result).may_be_infinite:
        return False
    return any(stores_its_infinity(use.owner.operation, use.operand_number) for use in constant.result.uses)


def _folds_to_infinity(op: Operation) -> bool:
    if not element_type(op.result).is_float or not all(map(is_constant, reversed(list(op.operands)))):
        return False
    return bounds_of(op.result).may_be_infinite and not any(bounds_of(x).may_be_infinite for x in op.operands)


def zero_factors(op: Operation) -> list[int]:
    """The places of the constant zeros in a `multiply`, if one of them scales what may not be finite."""
    places = [place for place, x in enumerate(op.operands) if element_type(x).is_float and _may_be_all_zeros(x)]
    return [] if all(is_finite(op.operands[1 - place]) for place in places) else places


def _may_be_all_zeros(x: Value) -> bool:
    """The bounds of a sum do not show that its terms cancel."""
    if may_fold_to_splat(before_barriers(x)) or (is_constant(x) and made_by(x, "add", "subtract") is not None):
        return bounds_of(x).may_be(0)
    return is_constant(x) and (bounds_of(x).lies_within(0, 0) or may_be_empty_mask(x))


def _may_divide_by_constant_zero(divide: Operation) -> bool:
    divisor = before_barriers(divide.operands[1])
    is_folded = element_type(divisor).is_float and (is_constant(divisor) or may_fold_to_splat(divisor))
    return is_folded and bounds_of(divisor).may_be(0)


def _is_root_of_special(power: Operation) -> bool:
    base, exponent = power.operands
    if not element_type(base).is_float or not is_uniform_constant(exponent):
        return False
    halves, bases = {-0.5, 0.5} & set(bounds_of(exponent).landmarks), bounds_of(base)
    is_special = bases.may_be(-math.inf) or bases.may_be_finite_above(GREATEST_RADICAND)
    return bool(halves) and (is_special or (-0.5 in halves and bases.may_be(0)))


def _may_saturate(conv: Operation) -> bool:
    """Whether a convolution needs a general kernel, whose results end at the largest float."""
    if not element_type(conv.result).is_float or is_stored(conv.operands[1], conv):
        return False
    steps = made_by(conv.operands[1], "multiply"), only_reader(conv.result, "multiply")
    return not all(step is not None and _is_hidden_number(step.operands[1]) for step in steps)


def _is_hidden_number(value: Value) -> bool:
    spread = made_by(value, "broadcast_in_dim", "dynamic_broadcast_in_dim")
    bitcast = made_by(value if spread is None else spread.operands[0], "bitcast_convert")
    return bitcast is not None and constant_scalar(bitcast.operands[0]) is not None


def _has_filler_taps(conv: Operation) -> bool:
    kernel = str(conv.attributes["dimension_numbers"]).split("x[")[1].partition("]")[0].split(", ")
    sizes = dict(zip(kernel, shape_of(conv.operands[1]), strict=True))
    is_depthwise = sizes.pop("i") == 1 and sizes.pop("o") == conv.attributes["feature_group_count"].value
    taps = math.prod(sizes.values())
    if not is_depthwise or taps in KERNEL_TAPS or taps > max(KERNEL_TAPS) or not element_type(conv.result).is_float:
        return False
    return is_stored(conv.operands[1], conv) and not is_finite(conv.operands[0])


def _has_largest_bound(clamp: Operation) -> bool:
    low, x, high = clamp.operands
    if not element_type(x).is_float or not bounds_of(x).may_be_infinite:
        return False
    sizes = (abs(number) for bound in (low, high) if is_constant(bound) for number in bounds_of(bound).landmarks)
    return any(math.isclose(size, greatest_finite(element_type(x)), rel_tol=1e-4) for size in sizes)


def _negates_zero(op: Operation) -> bool:
    is_read = element_type(op.result).is_float and only_reader(op.result, "exponential") is None
    return is_read and bounds_of(op.operands[0]).may_be(0)


def _is_logistic(divide: Operation) -> bool:
    found = logistic_argument(divide)
    return found is not None and all(len(readers(op.result)) == 1 for op in found[1][1:])


_UNGUARDED = "that may meet NaN, and has no guard"

NON_FINITE_FORMS: dict[str, tuple[str, Callable[[Operation], object]]] = {
    "arithmetic.infinite_constant": ("on finite constants, whose result may be infinite", _folds_to_infinity),
    "clamp.largest_bound": ("of what may be infinite, to the largest or the least float", _has_largest_bound),
    "clamp.nan": (
        "that may meet NaN, and whose bounds are not two constant numbers",
        lambda op: not all(_is_a_bound(x, op) for x in list(op.operands)[::2]) and any(map(may_be_nan, op.operands)),
    ),
    "constant.infinite": ("with an infinity, other than the start of a maximum or minimum", _is_stored_infinity),
    "convolution.filler_taps": (
        "that is depthwise, of what may not be finite, with under 25 taps and not 3, 4 or 9",
        _has_filler_taps,
    ),
    "convolution.saturating": ("whose kernel is no constant, and that has no guard", _may_saturate),
    "divide.by_constant_zero": ("of floats by a constant that may be 0", _may_divide_by_constant_zero),
    "divide.logistic": ("that ends the logistic function", _is_logistic),
    "exponential.nan": (f"{_UNGUARDED} or softmax around it", _exponential_meets_nan),
    "maximum.nan": (f"{_UNGUARDED} or constant bound", _extreme_meets_nan),
    "minimum.nan": (f"{_UNGUARDED} or constant bound", _extreme_meets_nan),
    "multiply.by_zero": ("of a constant 0 and what may not be finite", zero_factors),
    "negate.zero": ("of a float that may be 0", _negates_zero),
    "power.root": ("to a constant 0.5 or -0.5, of what may be -inf, 0 or above 2^126", _is_root_of_special),
    "reduce.nan": (f"by maximum, minimum, argmax or argmin {_UNGUARDED}", _reduce_meets_nan),
    "reduce_window.nan": ("by maximum or minimum that may give NaN or its start, and has no guard", _window_meets_nan),
    "reduce_window.pooling_sum": ("that sums windows of images which may not be finite", _is_pooling_sum),
    "rsqrt.zero": ("of what may be 0", lambda op: bounds_of(op.operands[0]).may_be(0)),
    "top_k.nan": ("of what may be NaN", lambda op: may_be_nan(op.operands[0])),
}
"""For each form: what follows the op's name in a sentence, and whether an op has the form."""
