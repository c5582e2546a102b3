"""The forms in which LiteRT's converter takes an op for part of an idiom, and computes something else."""

import math
from collections.abc import Callable

from shlo_patterns.analysis.bounds import bounds_of
from shlo_patterns.analysis.facts import Analysis, Inquiry
from shlo_patterns.analysis.folding import (
    is_constant,
    is_plain_constant,
    is_uniform_constant,
    may_be_unmasked_broadcast,
    may_fold,
    may_fold_to_splat,
)
from shlo_patterns.analysis.views import may_be_input
from shlo_patterns.core.attributes import comparison_direction, integers
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.ops import CHLO_ELEMENTWISE, CONSTANTS, ELEMENTWISE, SPREADS, op_names
from shlo_patterns.core.types import Shape, element_type, shape_of
from shlo_patterns.core.walking import made_by, producer
from shlo_patterns.target.folding_forms import TRANSPOSING, is_stored, may_be_same, may_come_from

_MAY_DO_NOTHING = op_names("convert multiply select slice transpose").union(SPREADS)
_TYPES_OF_TABLES = ("f32", "i1", "i8", "i16", "i32", "i64", "ui8")


def _is_square(op: Operation) -> bool:
    is_product = op.name == "stablehlo.multiply" and op.operands[0] == op.operands[1]
    return is_product or op.name in ("chlo.square", "stablehlo.power")


_may_be_square = may_come_from(_is_square, _MAY_DO_NOTHING)
_may_sum_squares = may_come_from(
    lambda op: op.name == "stablehlo.reduce" and _may_be_square(op.operands[0]),
    op_names("convert").union(SPREADS),
)


def _sums_of_squares(root: Operation) -> list[int]:
    """A vector over its length becomes an op that takes any length below 1e-6 for that."""
    return [0] if _may_sum_squares(root.operands[0]) else []


_may_be_equality = may_come_from(
    lambda op: op.name == "stablehlo.compare" and comparison_direction(op) == "EQ" and any(map(may_fold, op.operands)),
    _MAY_DO_NOTHING,
)


def _one_hot_rows(dot: Operation) -> list[int]:
    """Their product with weights becomes a lookup, which is an error for a class that is out of range."""
    return [at for at in (0, 1) if is_stored(dot.operands[1 - at], dot) and _may_be_equality(dot.operands[at])]


def _rows_of_ones(dot: Operation) -> list[int]:
    """The product becomes a sum of the other side, along the wrong dimension if that is transposed."""
    return [at for at in (0, 1) if may_fold_to_splat(dot.operands[at]) and not may_fold(dot.operands[1 - at])]


_may_be_cancelled = may_come_from(
    lambda op: op.name == "stablehlo.subtract" and may_be_same(*op.operands), _MAY_DO_NOTHING
)


def _cancelled_terms(add: Operation) -> list[int]:
    """y - y is dropped from a sum, although it is NaN where y is not finite."""
    return [at for at in (0, 1) if _may_be_cancelled(add.operands[at]) and bounds_of(add.operands[at]).may_be_nan]


def _spread_beside_zeros(maximum: Operation) -> list[int]:
    """The broadcast is left to the op, which then becomes a ReLU of the smaller shape once the zeros are found."""
    late = [may_fold(x) and not is_plain_constant(x) for x in maximum.operands]
    return [at for at in (0, 1) if late[1 - at] and may_be_unmasked_broadcast(maximum.operands[at])]


def _has_stored_kernel(op: Operation) -> bool:
    return op.name == "stablehlo.convolution" and is_constant(op.operands[1])


def _has_channels_first(op: Operation) -> bool:
    """Whether the result or the kernel has its output channels anywhere but last."""
    return _has_stored_kernel(op) and not all(end in str(op.attributes["dimension_numbers"]) for end in ("o]->", "f]>"))


_may_be_convolved = may_come_from(_has_stored_kernel, op_names("convert multiply reshape"))
_may_have_channels_first = may_come_from(_has_channels_first, op_names("convert multiply reshape"))


def _scaled_convolutions(multiply: Operation) -> list[int]:
    """A vector of scales is broadcast to the kernel along the dimension that it has in the result."""

    def is_misplaced(x: Value, scale: Value) -> bool:
        if not is_constant(scale):
            return False
        if math.prod(shape := shape_of(x)) in shape:  # Any constant is then taken for a vector.
            return _may_be_convolved(x)
        if is_uniform_constant(scale) or _is_literal(scale):
            return False
        return _may_have_channels_first(x) or (_may_be_convolved(x) and not _varies_along_last(scale))

    return [place for place in (0, 1) if is_misplaced(multiply.operands[place], multiply.operands[1 - place])]


_may_fuse_with_convolution = may_come_from(
    lambda op: op.name == "stablehlo.convolution", op_names("add convert divide multiply reshape subtract transpose")
)


def _gated_convolutions(multiply: Operation) -> list[int]:
    """The converter asks which op has made the other factor, and crashes if that is an argument."""
    factors = list(multiply.operands)
    is_gate = [may_be_input(x) and not is_constant(x) for x in factors]
    return [place for place in (0, 1) if is_gate[1 - place] and _may_fuse_with_convolution(factors[place])]


def _is_literal(value: Value) -> bool:
    return (op := producer(value)) is not None and op.name in CONSTANTS


def _varies_along_last(value: Value) -> bool:
    if (spread := made_by(value, "broadcast_in_dim")) is None:
        return False
    spans = zip(integers(spread, "broadcast_dimensions"), shape_of(spread.operands[0]), strict=True)
    return all(size == 1 or dim == len(shape_of(value)) - 1 for dim, size in spans)


def _transposed_shapes(op: Operation, value: Value) -> Inquiry[frozenset[Shape]]:
    if op.name in TRANSPOSING:
        return frozenset([shape_of(value)])
    keeps_order = op.name in ELEMENTWISE or op.name in CHLO_ELEMENTWISE or op.name in _MAY_DO_NOTHING
    shapes = frozenset[Shape]()
    for operand in op.operands if keeps_order else ():
        shapes |= yield operand
    return frozenset(shape for shape in shapes if math.prod(shape) == math.prod(shape_of(value)))


_shapes_when_transposed = Analysis[frozenset[Shape]](
    _transposed_shapes, lambda value: frozenset(), lambda each: frozenset[Shape]().union(*each)
)


def _squeezed_transposes(reshape: Operation) -> list[int]:
    """A transpose on each side is taken to cancel the other if the shapes do, which equal sizes leave open."""
    shape = shape_of(reshape.result)
    sizes = [size for size in shape if size != 1]
    if len(shape) < 3 or len(set(sizes)) == len(sizes):
        return []
    befores = _shapes_when_transposed(reshape.operands[0])
    return [0] if any(before == (*[1] * units, *shape) for before in befores for units in (1, 2, 3)) else []


def _converts_rare_type(op: Operation) -> bool:
    return op.name == "stablehlo.convert" and element_type(op.operands[0]).name not in _TYPES_OF_TABLES


_may_be_of_rare_type = may_come_from(_converts_rare_type, _MAY_DO_NOTHING)


def _converted_tables(lookup: Operation) -> list[int]:
    """The conversion is moved behind the lookup, which has no kernel for its type."""
    return [0] if _may_be_of_rare_type(lookup.operands[0]) else []


NEAR_MISSES: dict[str, tuple[str, Callable[[Operation], list[int]]]] = {
    "add.of_cancelled": ("of what may be y - y, for a y that may not be finite", _cancelled_terms),
    "dot_general.of_one_hot": ("of constants and what may be one-hot rows", _one_hot_rows),
    "dot_general.of_ones": ("of what may be one constant number", _rows_of_ones),
    "maximum.of_broadcast": ("of what may be a broadcast and what may fold to zeros", _spread_beside_zeros),
    "multiply.of_convolution": (
        "of a convolution and what may be taken for a constant vector, other than one for channels that are last",
        _scaled_convolutions,
    ),
    "multiply.of_gated_convolution": ("of a convolution and what may be an argument", _gated_convolutions),
    "reshape.squeezing_transposed": (
        "to a shape with equal sizes, that drops leading dimensions of size 1 from what may be a transpose",
        _squeezed_transposes,
    ),
    "sqrt.of_squares": ("of what may be a sum of squares", _sums_of_squares),
    "torch_index_select.of_conversion": ("of what may be converted from a type that no lookup has", _converted_tables),
}
"""For each form: what follows the op's name in a sentence, and the places of the operands that need a barrier."""
