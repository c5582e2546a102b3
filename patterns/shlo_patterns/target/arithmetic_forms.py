"""The forms of arithmetic that a converter spells by a formula which fails at the edges of its domain."""

import math
from collections.abc import Callable

from shlo_patterns.analysis.aliases import uniform_value
from shlo_patterns.analysis.bounds import bounds_of
from shlo_patterns.core.attributes import comparison_direction
from shlo_patterns.core.calls import symbol_name
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.types import element_type, shape_of
from shlo_patterns.core.walking import producer


def _may_be_least(value: Value) -> bool:
    """The least signed integer has no absolute value."""
    dtype = element_type(value)
    return dtype.kind == "signed" and not bounds_of(value).lies_within(dtype.limits[0] + 1, math.inf)


def _may_overflow(convert: Operation) -> bool:
    x, dtype = convert.operands[0], element_type(convert.result)
    is_short = dtype.is_integer and dtype.bits < 32
    return element_type(x).is_float and is_short and not bounds_of(x).lies_within(*dtype.limits)


def _may_be_zero(log: Operation) -> bool:
    """The operand is known not to be zero if it is `select(x == 0, c, x)`."""
    if not bounds_of(log.operands[0]).may_be(0):
        return False
    select = producer(log.operands[0])
    if select is None or select.name != "stablehlo.select" or not uniform_value(select.operands[1]):
        return True
    test = producer(select.operands[0])
    if test is None or test.name != "stablehlo.compare" or comparison_direction(test) != "EQ":
        return True
    return test.operands[0] != select.operands[2] or uniform_value(test.operands[1]) != 0


def _is_in_gelu(op: Operation) -> bool:
    return op.parent.name == "func.func" and symbol_name(op.parent).startswith("aten.gelu.default.")


def _may_leave_right_half(atan2: Operation) -> bool:
    x = uniform_value(atan2.operands[1])
    return x is None or not 0 < x < math.inf


ARITHMETIC_FORMS: dict[str, tuple[str, Callable[[Operation], object]]] = {
    "atan2.any_quadrant": ("whose x is no positive constant", _may_leave_right_half),
    "convert.overflowing": ("of a float to an integer of under 32 bits that may not hold it", _may_overflow),
    "divide.least": ("of or by what may be the least integer", lambda op: any(map(_may_be_least, op.operands))),
    "erfc.in_gelu": ("in the decomposition of a native GELU, whose tail need not be exact", _is_in_gelu),
    "log.zero": ("of what may be zero", _may_be_zero),
    "rsqrt.near_zero": (
        "of what may be below 1e-6",
        lambda op: not bounds_of(op.operands[0]).lies_within(9.9e-7, math.inf),
    ),
    "power.of_matrices": ("above rank 1", lambda op: len(shape_of(op.result)) > 1),
}
"""For each form: what follows the op's name in a sentence, and whether an op has the form."""
