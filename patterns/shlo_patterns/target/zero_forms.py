"""The forms of ops that give a zero of the wrong sign, where a later op can tell."""

from collections.abc import Callable, Iterator

import numpy as np

from shlo_patterns.analysis.activations import only_reader
from shlo_patterns.analysis.bounds import bounds_of
from shlo_patterns.analysis.facts import Analysis, Inquiry, facts_of
from shlo_patterns.analysis.regions import reduction_kind
from shlo_patterns.core.attributes import comparison_direction, is_total_order
from shlo_patterns.core.calls import called_body, callers
from shlo_patterns.core.constants import constant_scalar
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.ops import BRANCHES, COPIED_OPERANDS, op_names
from shlo_patterns.core.types import element_type
from shlo_patterns.core.walking import body_of, made_by
from shlo_patterns.target.non_finite_forms import guards_exponential, is_self_difference

_NEVER_NEGATIVE_ZERO = op_names("abs convolution dot_general exponential iota log logistic") | {"chlo.square"}
"""A sum of products starts from +0."""
_KEEPING_SIGNS = {
    **COPIED_OPERANDS,
    **dict.fromkeys(
        op_names("ceil clamp convert floor maximum minimum multiply negate reduce reduce_window sign sine sqrt tanh"),
        slice(None),
    ),
    "stablehlo.divide": slice(1),
}
"""For each op whose result may be a zero with the sign of an operand, those operands."""
_READING_SIGNS = {
    **dict.fromkeys(op_names("bitcast_convert power rsqrt") | {"chlo.top_k"}, slice(1)),
    "stablehlo.atan2": slice(2),
    "stablehlo.divide": slice(1, 2),
}
_MOST_STEPS = 16
"""How far a zero is followed. The limit keeps the search linear in the module."""


def _negative_zeros_of(op: Operation, value: Value) -> Inquiry[bool]:
    name, operands = op.name.removeprefix("stablehlo."), list(op.operands)
    if not element_type(value).is_float or op.name in _NEVER_NEGATIVE_ZERO or not bounds_of(value).may_be(0):
        return False
    if (number := constant_scalar(value)) is not None:
        return bool(np.signbit(number.astype(np.float64)))
    if name == "add" or (name == "reduce" and reduction_kind(op) == "add"):
        return all((yield from facts_of(operands)))
    if name == "subtract" or (name == "convert" and not element_type(operands[0]).is_float):
        return (yield operands[0])
    if name == "optimization_barrier":
        return (yield operands[value.result_number])
    if op.name in COPIED_OPERANDS or name in ("clamp", "maximum", "minimum", "sqrt") or _is_extreme_fold(op):
        return any((yield from facts_of(operands[COPIED_OPERANDS.get(op.name, slice(None))])))
    return name != "multiply" or len(set(operands)) == 2


_may_be_negative_zero = Analysis(_negative_zeros_of, lambda value: element_type(value).is_float, any)


def _is_extreme_fold(op: Operation) -> bool:
    return op.name in ("stablehlo.reduce", "stablehlo.reduce_window") and reduction_kind(op) in ("maximum", "minimum")


def _heirs(user: Operation, place: int) -> Iterator[Value]:
    """The values that may be a zero with the sign of this operand."""
    holder, operands = user.parent, list(user.operands)
    if user.name == "stablehlo.optimization_barrier":
        yield user.results[place]
    elif (body := called_body(user)) is not None:
        yield body.arguments[place]
    elif user.name == "func.return":
        yield from (call.results[place] for call in callers(holder))
    elif user.name == "stablehlo.return" and holder.name in BRANCHES:
        yield holder.results[place]
    elif (loop := holder if user.name == "stablehlo.return" else user).name == "stablehlo.while":
        yield from (loop.results[place], body_of(loop, 1).arguments[place])
    elif user.name == "stablehlo.subtract":  # A guard for NaN subtracts t - t.
        yield from user.results if is_self_difference(operands[1]) else ()
    elif place in range(len(operands))[_KEEPING_SIGNS.get(user.name, slice(0))] and not _drops_sign(user):
        yield from user.results


def _drops_sign(op: Operation) -> bool:
    """A square is positive, a sum starts from +0, and JAX sorts by select(x == 0, 0, x)."""
    if op.name == "stablehlo.multiply":
        return len(set(op.operands)) == 1
    if op.name == "stablehlo.select" and (test := made_by(op.operands[0], "compare")) is not None:
        is_zero_test = comparison_direction(test) == "EQ" and constant_scalar(test.operands[1]) == 0
        return bool(is_zero_test and test.operands[0] == op.operands[2])
    return len(op.regions) > 0 and not _is_extreme_fold(op)


def _reads_sign(user: Operation, place: int) -> bool:
    if user.name == "stablehlo.compare":
        return is_total_order(user)
    if user.name == "stablehlo.divide" and (add := only_reader(user.result, "add")) is not None:
        return place == 1 and user.operands[1] not in list(add.operands)  # x + 1 / x is part of a guard.
    if user.name == "stablehlo.power":  # Only a negative exponent makes more than a zero of it.
        return place == 0 and not bounds_of(user.operands[1]).lies_within(0, np.inf)
    return place in range(len(user.operands))[_READING_SIGNS.get(user.name, slice(0))]


def _is_sign_read(value: Value) -> bool:
    """Whether an op may make different numbers of the value's +0 and -0, as 1 / x does."""
    seen = front = {value}
    for _ in range(_MOST_STEPS):
        zeros = (x for x in front if element_type(x).is_float and bounds_of(x).may_be(0))
        uses = [(use.owner.operation, use.operand_number) for x in zeros for use in x.uses]
        if any(_reads_sign(*use) for use in uses):
            return True
        front = {heir for use in uses for heir in _heirs(*use)} - seen
        seen = seen | front
    return False


def _may_give_wrong_zero(op: Operation) -> bool:
    if len(op.results) != 1 or (len(op.regions) and not _is_extreme_fold(op)):
        return False
    zeros = [x for x in op.operands if element_type(x).is_float and bounds_of(x).may_be(0)]
    may_tie = len(op.operands) == 1 or len(op.regions) > 0 or (len(zeros) > 1 and not guards_exponential(op))
    return may_tie and any(map(_may_be_negative_zero, zeros)) and _is_sign_read(op.results[0])


ZERO_FORMS: dict[str, tuple[str, Callable[[Operation], object]]] = {
    f"{name}.signed_zero": (f"{kind}of what may be -0, whose sign a later op can tell", _may_give_wrong_zero)
    for kind, names in (("", "clamp maximum minimum sign"), ("by maximum or minimum ", "reduce reduce_window"))
    for name in names.split()
}
"""For each form: what follows the op's name in a sentence, and whether an op has the form."""
