"""Which numbers a tensor may hold, with the zeros, infinities and NaN that decide whether an op needs a guard.

Each side of zero has its own least and greatest number. The functions here are monotonic on each side, so their
values at these landmarks bound all others. That holds to within rounding, which is enough to tell the kinds apart.
"""

import functools
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from shlo_patterns.analysis.evaluation import ELEMENTWISE
from shlo_patterns.analysis.facts import Analysis, Inquiry, facts_of
from shlo_patterns.analysis.regions import reduction_kind
from shlo_patterns.core.attributes import comparison_direction, integers, is_total_order
from shlo_patterns.core.constants import constant_scalar, elements_of
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.ops import CONSTANTS, MOVED_OPERANDS
from shlo_patterns.core.types import DYNAMIC, F64, Array, DType, element_type, shape_of
from shlo_patterns.core.walking import made_by, producer

_FUNCTIONS: dict[str, Callable[..., Array]] = {
    **{
        name: ELEMENTWISE[name]
        for name in ["abs", "add", "clamp", "convert", "maximum", "minimum", "multiply", "negate", "sign", "subtract"]
    },
    "ceil": np.ceil,
    "divide": np.divide,
    "exponential": np.exp,
    "exponential_minus_one": np.expm1,
    "floor": np.floor,
    "log": np.log,
    "log_plus_one": np.log1p,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "power": np.power,
    "round_nearest_afz": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "round_nearest_even": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sqrt": np.sqrt,
    "tanh": np.tanh,
}
_CROSSING = ("add", "subtract", "log")
"""These can pass through zero although their operands do not."""
_DOMAIN_STARTS = {"power": 0, "log_plus_one": -1}
"""Below these, the landmarks say nothing about a function."""
_COPIES = {**MOVED_OPERANDS, **{f"stablehlo.dynamic_{name}": slice(1) for name in ("broadcast_in_dim", "reshape")}}
_FLOAT_LIMITS = {"f16": (2.0**-24, 65504.0), "bf16": (2.0**-126, 3.3896e38), "f32": (2.0**-126, 3.4028235e38)}
"""The least and the greatest size of a finite number. Back ends flush the subnormals of f32 to zero."""
_MOST_TERMS = 2**31


class Bounds(NamedTuple):
    landmarks: tuple[float, ...]
    """In ascending order: the ends of the finite numbers on each side of 0, and any of -inf, 0 and inf."""
    may_be_nan: bool = False

    @property
    def may_be_infinite(self) -> bool:
        return any(map(math.isinf, self.landmarks))

    def may_be(self, number: float) -> bool:
        """For 0 or an infinity."""
        return number in self.landmarks

    def may_be_finite_above(self, limit: float) -> bool:
        return any(limit < number < math.inf for number in self.landmarks)

    def lies_within(self, low: float, high: float) -> bool:
        """NaN aside."""
        return all(low <= number <= high for number in self.landmarks)


def _limits(dtype: DType) -> tuple[float, float]:
    return (
        _FLOAT_LIMITS.get(dtype.name, (sys.float_info.min, sys.float_info.max))
        if dtype.is_float
        else (1, max(map(abs, dtype.limits)))
    )


def greatest_finite(dtype: DType) -> float:
    """A number that rounds to the greatest finite one of a type of floats."""
    return _limits(dtype)[1]


@functools.cache
def _anything(dtype: DType) -> Bounds:
    if dtype.is_complex:
        raise Decline("complex numbers have no order")
    least, most = _limits(dtype)
    if dtype.is_float:
        return Bounds((-math.inf, -most, -least, 0, least, most, math.inf), may_be_nan=True)
    low, high = dtype.limits
    return bounds_around([low, -1 if low else 0, 0, 1, high])


def _unknown(value: Value) -> Bounds:
    try:
        return _anything(element_type(value))
    except Decline:
        return _anything(F64)


def bounds_around(numbers: Iterable[float] | Array) -> Bounds:
    array = np.asarray(numbers if isinstance(numbers, np.ndarray) else list(numbers)).ravel()
    low, high = (float(array.min()), float(array.max())) if array.size else (0.0, 0.0)
    if array.size > 1 << 16 and -math.inf < low < 0 < high < math.inf:  # Two quick passes are enough for weights.
        return Bounds((low, -5e-324, 0, 5e-324, high))
    marks = {float(number) for number in (-math.inf, 0, math.inf) if (array == number).any()}
    for side in array[(array < 0) & (array > -math.inf)], array[(array > 0) & (array < math.inf)]:
        marks.update((float(side.min()), float(side.max())) if side.size else ())
    return Bounds(tuple(sorted(marks)), math.isnan(low))


def any_of(choices: Sequence[Bounds]) -> Bounds:
    if len(set(choices)) == 1:
        return choices[0]
    return bounds_around(x for bounds in choices for x in (*bounds.landmarks, *[math.nan] * bounds.may_be_nan))


@functools.lru_cache(4096)
def bounds_after(name: str, dtype: DType, *operands: Bounds) -> Bounds:
    """Bounds on the result of one of `_FUNCTIONS`, or of `square`."""
    if not operands[0].lies_within(_DOMAIN_STARTS.get(name, -math.inf), math.inf):
        return _anything(dtype)
    grids = np.meshgrid(*([*x.landmarks, *[-0.0] * x.may_be(0), *[math.nan] * x.may_be_nan] for x in operands))
    with np.errstate(all="ignore"):
        results = _FUNCTIONS.get(name, np.square)(*grids).ravel()
    (least, most), marks = _limits(dtype), results.tolist()
    if not dtype.is_float and (np.isnan(results).any() or not dtype.holds(0, *marks)):
        return _anything(dtype)
    ordinary = results[np.logical_and.reduce([np.isfinite(grid) & (grid != 0) for grid in grids]).ravel()]
    for sign in -1, 1:
        if sizes := [sign * x for x in marks if sign * x > 0]:
            # Between two landmarks lies every number, the last one before an overflow or an underflow included.
            crosses = name in _CROSSING and any(sign * x <= 0 for x in marks)
            marks += [sign * least, 0] * (crosses or min(sizes) < least)
            marks += [sign * least] * (0 in marks)
            marks += [sign * most, sign * math.inf] * bool((sign * ordinary > most).any())
    return bounds_around(x for x in marks if not (0 < abs(x) < least or most < abs(x) < math.inf))


def _of_op(op: Operation, value: Value) -> Inquiry[Bounds]:
    name, dtype = op.name.removeprefix("stablehlo."), element_type(value)
    if dtype.is_complex or any(element_type(operand).is_complex for operand in op.operands):
        raise Decline("complex numbers have no order")
    if op.name in CONSTANTS:
        array = elements_of(op)
        return bounds_after(
            "convert", dtype, bounds_around(array if array.dtype.isbuiltin == 1 else array.astype("f4"))
        )
    if name == "iota":
        last = shape_of(value)[op.attributes["iota_dimension"].value] - 1
        return bounds_after("convert", dtype, bounds_around([0, min(1, last), last]))
    if name == "optimization_barrier":
        return (yield op.operands[value.result_number])
    if name == "bitcast_convert" and (first := made_by(op.operands[0], name)) and first.operands[0].type == value.type:
        return (yield first.operands[0])
    if op.name in _COPIES:
        choices: list[Bounds] = yield from facts_of(list(op.operands)[_COPIES[op.name]])
        if name == "select":
            choices[1] = _unless_tested(choices[1], op.operands[0], op.operands[2])
        return any_of(choices)
    if name in ("reduce", "reduce_window") and (kind := reduction_kind(op)) in ("add", "maximum", "minimum"):
        elements, start = (yield op.operands[0]), (yield op.operands[1])
        if kind != "add":
            return any_of([elements, start]) if name == "reduce_window" else bounds_after(kind, dtype, elements, start)
        shape = shape_of(op.operands[0])
        sizes = integers(op, "window_dimensions") or [shape[dim] for dim in integers(op, "dimensions")]
        terms = bounds_around([0, 1, _MOST_TERMS if DYNAMIC in sizes else math.prod(sizes) + 1][name == "reduce" :])
        total = bounds_after("multiply", dtype, any_of([elements, start]), terms)
        return bounds_after("add", dtype, total, total)
    if name in ("sine", "cosine"):
        angles = yield op.operands[0]
        least, _ = _limits(dtype)
        return Bounds((-1, -least, 0, least, 1), angles.may_be_nan or angles.may_be_infinite)
    if op.name == "chlo.square" or (name == "multiply" and op.operands[0] == op.operands[1]):
        return bounds_after("square", dtype, (yield op.operands[0]))
    if name not in _FUNCTIONS or dtype.is_bool or (not dtype.is_float and name in ("divide", "power")):
        raise Decline("it may be anything")
    return bounds_after(name, dtype, *(yield from facts_of(list(op.operands))))


def _unless_tested(bounds: Bounds, condition: Value, x: Value) -> Bounds:
    """The bounds on x where `condition` is false, if that is `x != x` or `x == 0`."""
    test = producer(condition)
    if test is None or test.name != "stablehlo.compare" or test.operands[0] != x or is_total_order(test):
        return bounds
    if comparison_direction(test) == "NE" and test.operands[1] == x:
        return bounds._replace(may_be_nan=False)
    if comparison_direction(test) == "EQ" and element_type(x).is_integer and constant_scalar(test.operands[1]) == 0:
        return bounds._replace(landmarks=tuple(filter(None, bounds.landmarks)))
    return bounds


bounds_of = Analysis(_of_op, _unknown, any_of)
