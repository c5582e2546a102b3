"""The forms of functions whose fast kernels fail on large finite numbers. A form does not hold behind its guard."""

import math
from collections.abc import Callable

from shlo_patterns.analysis.activations import only_reader, readers
from shlo_patterns.analysis.bounds import bounds_of
from shlo_patterns.analysis.regions import reduction_kind
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.types import element_type, shape_of
from shlo_patterns.core.walking import made_by
from shlo_patterns.target.barriers import after_barriers, before_barriers
from shlo_patterns.target.non_finite_forms import GREATEST_RADICAND, is_in_fused_activation

PLAIN_KERNEL_RANK = 7
"""XNNPACK takes no tensor of this rank, so LiteRT runs a kernel of its own, which calls the C library."""
_GREATEST_EXPONENT = 88
"""XNNPACK rounds x / log(2) to the exponent of its result, which overflows from 88.38 on."""
_SPREADS = ("broadcast_in_dim", "dynamic_broadcast_in_dim", "dynamic_reshape", "reshape")
_LEVELS_OF_A_SHIFT = 8


def _may_pass(size: float, value: Value) -> bool:
    """Whether a float may be finite and larger than `size`."""
    return element_type(value).is_float and any(size < abs(x) < math.inf for x in bounds_of(value).landmarks)


def _is_at_rank_seven(op: Operation) -> bool:
    return len(shape_of(op.result)) == PLAIN_KERNEL_RANK


def _comes_from_maximum_of(x: Value, value: Value, levels: int = _LEVELS_OF_A_SHIFT) -> bool:
    """Front ends and our guards put selects, maxima and differences after it, which matter only if it is not finite."""
    value = before_barriers(value)
    if (reduce := made_by(value, "reduce")) is not None:
        return reduction_kind(reduce) == "maximum" and before_barriers(reduce.operands[0]) == x
    op = made_by(value, *_SPREADS, "maximum", "select", "subtract") if levels else None
    return op is not None and any(_comes_from_maximum_of(x, operand, levels - 1) for operand in op.operands)


def _is_shifted(exponential: Operation | None) -> bool:
    """Whether it is exp(x - max(x)), which is at most 1."""
    subtract = None if exponential is None else made_by(exponential.operands[0], "subtract")
    return subtract is not None and _comes_from_maximum_of(before_barriers(subtract.operands[0]), subtract.operands[1])


def _is_only_squared(op: Operation) -> bool:
    """Its guard for NaN may stand between, and so may the bitcasts that hide a constant."""
    last = only_reader(after_barriers(op.result), "maximum", "subtract") or op
    while (bitcast := only_reader(after_barriers(last.result), "bitcast_convert")) is not None:
        last = bitcast
    users = readers(after_barriers(last.result))
    return len(users) == 2 and users[0] == users[1] and users[0].name == "stablehlo.multiply"


def _may_overflow_early(exponential: Operation) -> bool:
    x = exponential.operands[0]
    if not element_type(x).is_float or is_in_fused_activation(exponential) or _is_shifted(exponential):
        return False
    return not _is_only_squared(exponential) and bounds_of(x).may_be_finite_above(_GREATEST_EXPONENT)


def _is_far_radicand(op: Operation) -> bool:
    x = op.operands[0]
    return element_type(x).is_float and bounds_of(x).may_be_finite_above(GREATEST_RADICAND)


def _ends_log_softmax(log: Operation) -> bool:
    total = log.operands[0]
    while (spread := made_by(total, *_SPREADS)) is not None:
        total = spread.operands[0]
    reduce = made_by(total, "reduce")
    return reduce is not None and _is_shifted(made_by(reduce.operands[0], "exponential"))


_FAR_ANGLE = (
    "of what may be beyond 1e6, other than at rank 7",
    lambda op: _may_pass(1e6, op.operands[0]) and not _is_at_rank_seven(op),
)

FAR_FORMS: dict[str, tuple[str, Callable[[Operation], object]]] = {
    **{f"{name}.far": _FAR_ANGLE for name in ("cosine", "sine", "tan")},
    **{f"{name}.at_rank_seven": ("at rank 7", _is_at_rank_seven) for name in ("cosine", "sine")},
    **{f"{name}.far": ("of what may be above 2^126", _is_far_radicand) for name in ("rsqrt", "sqrt")},
    "exponential.far": ("of what may be above 88, unless it is only squared", _may_overflow_early),
    "log.far": ("of what may be above 2^126", lambda op: _is_far_radicand(op) and not _ends_log_softmax(op)),
    "logistic.far": ("of what may be beyond 1e26", lambda op: _may_pass(1e26, op.operands[0])),
}
"""For each form: what follows the op's name in a sentence, and whether an op has the form."""
