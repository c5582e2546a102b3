"""The forms in which an op meets a neighbour that a converter fuses it with, or a constant that it folds, wrongly.

Each form names the operands at fault. They hold for the module with its calls inlined.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from shlo_patterns.analysis.aliases import aliases, source_of, traced_parts, uniform_value
from shlo_patterns.analysis.folding import is_constant
from shlo_patterns.analysis.regions import reduction_kind
from shlo_patterns.core.attributes import integers
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.types import DYNAMIC, DType, Shape, element_type, is_tensor, shape_of
from shlo_patterns.core.walking import producer

_MOST_FUSED = 8
_ARITHMETIC = ("add", "subtract", "multiply", "divide")
_MEAN_TOLERANCE = 2e-6
"""A factor that is this near to 1 / n is taken for it."""
_LEAST_MASK = 1e4
_ABSORBING_MASK = 0.99e9
_BECOMES_INFINITE = 1e38
LARGEST_F16 = 65504


class OperandForm(NamedTuple):
    description: str
    operands: Callable[[Operation], list[int]]


def _where(holds: Callable[[Value, Value], object], sides: tuple[int, ...] = (0, 1)) -> Callable[..., list[int]]:
    """The sides of a binary op for which `holds` is true of that operand and the other."""
    return lambda op: [side for side in sides if holds(op.operands[side], op.operands[1 - side])]


def _made_by(value: Value, *names: str) -> Operation | None:
    op = producer(source_of(value))
    return op if op is not None and op.name.removeprefix("stablehlo.") in names else None


def _is_returned(value: Value) -> bool:
    return any(use.owner.operation.name.endswith(".return") for alias in aliases(value) for use in alias.uses)


def _unspread(value: Value) -> tuple[Value, Shape]:
    """What an elementwise op reads in place of a broadcast, and the shape that it reads it in."""
    op, shape = producer(value), shape_of(value)
    if op is None or not op.name.endswith("broadcast_in_dim"):
        return value, shape
    sizes = dict(zip(integers(op, "broadcast_dimensions"), shape_of(op.operands[0]), strict=True))
    return op.operands[0], tuple(sizes.get(dim, 1) for dim in range(len(shape)))


def _misfits_as_bias(op: Operation, value: Value, other: Value) -> bool:
    """A bias is only right after `x @ weights`, on the right of a subtraction, and if nothing returns the product."""
    if (dot := _made_by(_unspread(value)[0], "dot_general", "dot")) is None or not is_constant(other):
        return False
    is_subtracted = op.name == "stablehlo.subtract" and value == op.operands[1]
    return (is_subtracted or _is_returned(value) or is_constant(dot.operands[0])) and not is_constant(value)


def _biased_dots(op: Operation) -> list[int]:
    return _where(lambda value, other: _misfits_as_bias(op, value, other))(op)


def _convolutions_before(value: Value) -> Iterator[Operation]:
    """The convolution that a value comes from, through transposes and arithmetic with constants."""
    for _ in range(_MOST_FUSED):
        if (op := _made_by(value, "convolution", "transpose", *_ARITHMETIC)) is None:
            return
        if op.name == "stablehlo.convolution":
            yield op
            return
        varying = [x for x in op.operands if len(op.operands) == 1 or not is_constant(x)]
        if len(varying) != 1:
            return
        [value] = varying


def _misfits_convolution(op: Operation, side: int) -> bool:
    """A constant is only rightly added to or multiplied into a constant kernel's result, at that result's own shape."""
    value, other = op.operands[side], op.operands[1 - side]
    unspread, shape = _unspread(value)
    for convolution in _convolutions_before(unspread):
        is_plain = op.name in ("stablehlo.add", "stablehlo.multiply") or (op.name == "stablehlo.divide" and not side)
        fits = is_plain and shape == shape_of(value) and is_constant(convolution.operands[1])
        return not fits and is_constant(other)
    return False


def _scaled_convolutions(op: Operation) -> list[int]:
    return [side for side in (0, 1) if _misfits_convolution(op, side)]


def _is_per_channel(value: Value) -> bool:
    shape = _unspread(value)[1]
    return len(shape) == 4 and shape[0] == shape[2] == shape[3] == 1 and is_constant(value)


def _is_normalization(value: Value, shift: Value) -> bool:
    """Whether `value + shift` is `x * scale + shift`, for constants that vary by channel and fold into no kernel."""
    if len(shape_of(value)) != 4 or (product := _made_by(value, "multiply", "divide")) is None:
        return False
    scaled = _where(lambda _, scale: _is_per_channel(scale) and _unspread(scale)[1][1] > 1)(product)
    if not scaled or not (_is_per_channel(shift) or uniform_value(shift) is not None):
        return False
    x = product.operands[scaled[0]]
    convolution = _made_by(x, "convolution")
    return convolution is None or len(list(x.uses)) > 1 or not is_constant(convolution.operands[1])


def _is_nearly_a_mean(op: Operation, side: int) -> bool:
    total, other = op.operands[side], op.operands[1 - side]
    reduce = _made_by(total, "reshape", "broadcast_in_dim")
    reduce = _made_by(total if reduce is None else reduce.operands[0], "reduce")
    if reduce is None or not element_type(total).is_float or reduction_kind(reduce) != "add":
        return False
    sizes = [shape_of(reduce.operands[0])[dim] for dim in integers(reduce, "dimensions")]
    if DYNAMIC in sizes or 0 in sizes:
        return False
    if (number := uniform_value(other)) is None:
        return math.prod(_unspread(other)[1]) == 1 and is_constant(other)
    count, factor = math.prod(sizes), float(number)
    factor = 1 / factor if op.name == "stablehlo.divide" and factor else factor
    return abs(factor - 1 / count) < _MEAN_TOLERANCE and not math.isclose(factor * count, 1, rel_tol=2e-7)


def _is_scaled_copy(value: Value, other: Value) -> bool:
    product = _made_by(value, "multiply") if element_type(value).is_integer else None
    return product is not None and source_of(other) in map(source_of, product.operands)


def _gates_argument(value: Value, gate: Value) -> bool:
    if producer(source_of(value)) is not None or (total := _made_by(gate, "add")) is None:
        return False
    return any(_made_by(term, "chlo.erf") for term in total.operands)


def _mirrored_middle(concatenate: Operation) -> list[int]:
    parts, middle = list(concatenate.operands), len(concatenate.operands) // 2
    edge = _made_by(parts[0], "slice") if middle and len(parts) % 2 else None
    return [middle] if edge is not None and source_of(edge.operands[0]) == source_of(parts[middle]) else []


def _skips_a_loss(convert: Operation) -> bool:
    """Two conversions are taken for one if the last type has no more range and no finer steps than the middle one."""
    first = _made_by(convert.operands[0], "convert")
    if first is None:
        return False
    start, middle, end = map(element_type, (first.operands[0], first.result, convert.result))
    if end.is_float or middle.is_bool or end == middle or _holds_all(middle, start):
        return False
    return end.is_bool or middle.is_float or (start.is_float and _holds_all(middle, end))


def _holds_all(wide: DType, narrow: DType) -> bool:
    if narrow.is_float:
        return wide.is_float and wide.bits >= narrow.bits
    return narrow.bits <= wide.bits // 2 if wide.is_float else wide.holds(*narrow.limits)


def _is_partly_traced(value: Value) -> bool:
    """A slice may leave only the constants of such a concatenation, which are then folded as Python objects."""
    parts = traced_parts(value)
    return any(map(is_constant, parts)) and not (all(map(is_constant, parts)) or any(map(_is_size, parts)))


def _is_size(value: Value) -> bool:
    reshape = _made_by(value, "reshape")
    return reshape is not None and _made_by(reshape.operands[0], "get_dimension_size") is not None


def _returned_aliases(op: Operation) -> list[int]:
    if op.name != "func.return":
        return []
    sources = [source_of(value) for value in op.operands]
    first = {source: place for place, source in reversed(list(enumerate(sources)))}
    return [
        place
        for place, source in enumerate(sources)
        if is_tensor(source)
        and 0 not in shape_of(source)
        and (producer(source) is None or (first[source] < place and not is_constant(source)))
    ]


def _first_if(holds: Callable[[Operation], object]) -> Callable[[Operation], list[int]]:
    return lambda op: [0] if holds(op) else []


_ON_DOT = OperandForm("of a constant and a dot, other than a bias", _biased_dots)
_ON_CONVOLUTION = OperandForm("of a constant and a convolution, other than a bias or a scale", _scaled_convolutions)

FUSED: dict[str, OperandForm] = {
    "add.to_dot": _ON_DOT,
    "subtract.from_dot": _ON_DOT,
    **{f"{name}.after_convolution": _ON_CONVOLUTION for name in _ARITHMETIC},
    "add.normalizing": OperandForm("of a shift after a scale, both by channel", _where(_is_normalization)),
    "multiply.near_mean": OperandForm(
        "of a sum by nearly the reciprocal of its length", lambda op: [s for s in (0, 1) if _is_nearly_a_mean(op, s)]
    ),
    "divide.near_mean": OperandForm("of a sum by nearly its length", _first_if(lambda op: _is_nearly_a_mean(op, 0))),
    "maximum.leaky": OperandForm("of an integer and its multiple", _where(_is_scaled_copy)),
    "multiply.by_erf": OperandForm("of an argument by a sum with an error function", _where(_gates_argument)),
    "sqrt.of_power": OperandForm("of a power", _first_if(lambda op: _made_by(op.operands[0], "power"))),
    "power.of_sqrt": OperandForm("of a square root", _first_if(lambda op: _made_by(op.operands[0], "sqrt"))),
    "concatenate.mirrored": OperandForm("of a tensor between slices of itself", _mirrored_middle),
    "convert.after_loss": OperandForm("of a conversion that loses more than it would itself", _first_if(_skips_a_loss)),
    "pad.of_result": OperandForm(
        "of a pad that is also returned",
        _first_if(lambda op: _made_by(op.operands[0], "pad") and _is_returned(op.operands[0])),
    ),
    "slice.partly_constant": OperandForm(
        "of constants joined to a few other elements", _first_if(lambda op: _is_partly_traced(op.operands[0]))
    ),
    "gather.of_joined_few": OperandForm(
        "at constant indices, of a few elements that have been joined",
        _first_if(lambda op: is_constant(op.operands[1]) and _varies(op) and traced_parts(op.operands[0])),
    ),
    "return.aliased": OperandForm("of an argument, or of one value twice", _returned_aliases),
}
"""The forms that go once the operands at fault are `fenced`."""


def _fills(select: Operation, holds: Callable[[float], bool]) -> list[int]:
    """The choices of a select that are one float for which `holds` is true."""
    if select.operands[1] == select.operands[2] or not element_type(select.result).is_float:
        return []
    numbers = {place: uniform_value(select.operands[place]) for place in (1, 2)}
    return [place for place, number in numbers.items() if number is not None and holds(float(number))]


def _masks_by_constant(select: Operation) -> bool:
    fills = _fills(select, lambda number: not math.isfinite(number))
    return bool(fills) and is_constant(select.operands[0]) and not is_constant(select.result)


def _mask_fills(select: Operation) -> list[int]:
    fills = _fills(select, lambda number: -math.inf < number <= -_LEAST_MASK)
    return [place for place in fills if uniform_value(select.operands[3 - place]) is None and _varies(select)]


def _varies(op: Operation) -> bool:
    return not is_constant(op.result)


FOLDED: dict[str, OperandForm] = {
    "select.constant_mask": OperandForm("of an infinity or NaN by a constant predicate", _first_if(_masks_by_constant)),
    "select.finite_mask": OperandForm("between a tensor and a large negative constant", _mask_fills),
    "dynamic_update_slice.of_constant": OperandForm(
        "of a constant, by a tensor that is not",
        _first_if(lambda op: is_constant(op.operands[0]) and not is_constant(op.operands[1])),
    ),
}
"""The forms that go once the operands at fault are `unfoldable`."""


def _huge_constants(op: Operation) -> list[int]:
    """The f32 constants that stand for "very large", as those of masks do. An ordinary large factor is none."""
    least = {"stablehlo.select": LARGEST_F16, "stablehlo.multiply": _ABSORBING_MASK}.get(op.name, math.inf)
    if op.name == "stablehlo.select" and op.operands[1] == op.operands[2]:
        return []
    numbers = (uniform_value(x) if element_type(x).name == "f32" else None for x in op.operands)
    return [
        place
        for place, number in enumerate(numbers)
        if number is not None
        and (_BECOMES_INFINITE <= abs(number) < math.inf or -math.inf < number < -least)
        and _varies(op)
    ]


SATURATED: dict[str, OperandForm] = {
    f"{name}.huge_constant": OperandForm("with a constant that is infinite in f16, such as a mask's", _huge_constants)
    for name in ("add", "clamp", "compare", "maximum", "minimum", "multiply", "select")
}
"""The forms that go once the operands at fault become the largest f16 wherever they would become infinite."""
