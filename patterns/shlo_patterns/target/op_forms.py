"""The forms of an op that a back end may refuse although it has the op, by the names that users give them."""

from collections.abc import Callable
from dataclasses import dataclass

from shlo_patterns.analysis.bounds import bounds_of
from shlo_patterns.analysis.folding import is_constant
from shlo_patterns.analysis.regions import reduction_kind
from shlo_patterns.analysis.views import crops
from shlo_patterns.core.attributes import DotDims, comparison_direction, edge_padding, integers, is_total_order
from shlo_patterns.core.constants import constant_scalar
from shlo_patterns.core.host import Operation
from shlo_patterns.core.ops import identity_of
from shlo_patterns.core.types import DYNAMIC, I64, element_type, shape_of
from shlo_patterns.core.walking import attributes_of, producer
from shlo_patterns.target import idioms
from shlo_patterns.target.arithmetic_forms import ARITHMETIC_FORMS
from shlo_patterns.target.buffer_forms import endangered_operands
from shlo_patterns.target.carry_forms import CARRY_FORMS
from shlo_patterns.target.dynamic_forms import DYNAMIC_FORMS
from shlo_patterns.target.far_forms import FAR_FORMS
from shlo_patterns.target.fence_forms import FENCE_FORMS
from shlo_patterns.target.folding_forms import (
    has_rows_under_a_unit,
    may_be_fully_connected,
    may_rotate_right_side,
    may_square_transposed,
    may_transpose_both_sides,
    permutes_broadcast,
    returned_empty_constants,
)
from shlo_patterns.target.fusion_forms import FOLDED, FUSED, SATURATED
from shlo_patterns.target.indexing_forms import INDEXING_FORMS
from shlo_patterns.target.kernel_forms import KERNEL_FORMS
from shlo_patterns.target.loop_forms import bare_captures, is_in_branch, is_outlined
from shlo_patterns.target.non_finite_forms import NON_FINITE_FORMS
from shlo_patterns.target.short_integer_forms import SHORT_INTEGER_FORMS
from shlo_patterns.target.symbolic_forms import SYMBOLIC_FORMS
from shlo_patterns.target.zero_forms import ZERO_FORMS


@dataclass(frozen=True)
class OpForm:
    description: str
    """What follows the op's name in a sentence, as in "pad with interior padding"."""
    holds: Callable[[Operation], object]


def _any_above_one(attribute: str) -> Callable[[Operation], bool]:
    return lambda op: any(factor > 1 for factor in integers(op, attribute))


def _paddings(op: Operation) -> list[int]:
    return [amount for pair in edge_padding(op, 0) for amount in pair]


def _crops_all(pad: Operation) -> bool:
    amounts = (integers(pad, name) for name in ("edge_padding_low", "edge_padding_high", "interior_padding"))
    return pad.name == "stablehlo.pad" and any(
        size != DYNAMIC and min(low, 0) + min(high, 0) + (size - 1) * (gap + 1) < 0
        for size, low, high, gap in zip(shape_of(pad.operands[0]), *amounts, strict=True)
    )


def _overlaps(op: Operation) -> bool:
    sizes = integers(op, "window_dimensions")
    strides, dilations = (integers(op, name, [1] * len(sizes)) for name in ("window_strides", "window_dilations"))
    return any(
        (size - 1) * dilation >= stride for size, stride, dilation in zip(sizes, strides, dilations, strict=True)
    )


def _is_cumulative(op: Operation) -> bool:
    sizes = integers(op, "window_dimensions")
    spans = zip(sizes, shape_of(op.operands[0]), edge_padding(op, len(sizes)), strict=True)
    return any(1 < size == length and sorted(padding) == [0, size - 1] for size, length, padding in spans)


def _is_not_pooling(op: Operation) -> bool:
    kind = reduction_kind(op)
    return kind != "add" and kind != ("multiply" if _is_cumulative(op) else "maximum")


def _has_lone_elements(op: Operation) -> bool:
    return set(integers(op, "window_dimensions")) <= {1} and shape_of(op.results[0]) == shape_of(op.operands[0])


def _slides_along_many(op: Operation) -> bool:
    sizes = integers(op, "window_dimensions")
    return sum(max(pair) > 1 for pair in zip(sizes, integers(op, "window_strides", sizes), strict=True)) > 3


def unit_dilations(op: Operation) -> list[str]:
    """The attributes that dilate nothing."""
    names = "base_dilations", "window_dilations"
    return [name for name in names if name in op.attributes and set(integers(op, name)) <= {1}]


def _starts_off_identity(op: Operation) -> bool:
    kind = reduction_kind(op)
    start = constant_scalar(op.operands[1])
    return kind is not None and (start is None or start != identity_of(kind, element_type(op.operands[1])))


def _is_argmax_of_one(op: Operation) -> bool:
    return idioms.is_argmax(op) and shape_of(op.operands[0])[integers(op, "dimensions")[0]] == 1


def _may_be_negative(op: Operation) -> bool:
    source = producer(op.operands[0])
    return source is None or source.name != "stablehlo.abs"


def _permutes(broadcast: Operation) -> bool:
    spans = zip(integers(broadcast, "broadcast_dimensions"), shape_of(broadcast.operands[0]), strict=False)
    dims = [dim for dim, size in spans if size != 1]
    return dims != sorted(dims)


def _pairs_out_of_order(dot: Operation) -> bool:
    if dot.name != "stablehlo.dot_general":
        return False
    _, _, lhs, rhs = DotDims.from_op(dot)
    return sorted(zip(lhs, rhs, strict=True)) != list(zip(sorted(lhs), sorted(rhs), strict=True))


def _has_single_terms(dot: Operation) -> bool:
    if dot.name != "stablehlo.dot_general" or "algorithm" in dot.attributes:
        return False
    return all(shape_of(dot.operands[0])[dim] == 1 for dim in DotDims.from_op(dot).lhs_contracting)


def _has_narrow_groups(convolution: Operation) -> bool:
    is_grouped = convolution.attributes["feature_group_count"].value > 1
    return is_grouped and element_type(convolution.operands[1]).bits < element_type(convolution.result).bits


def _calls(prefix: str) -> Callable[[Operation], object]:
    return lambda op: op.attributes["call_target_name"].value.startswith(prefix)


def _is_radix_two(fft: Operation) -> bool:
    lengths = integers(fft, "fft_length")
    are_powers = all(length > 1 and length.bit_count() == 1 for length in lengths)
    return element_type(fft.operands[0]).is_float and len(lengths) < 3 and are_powers


def _reverses_apart(op: Operation) -> bool:
    dims = integers(op, "dimensions")
    return bool(dims) and max(dims) - min(dims) >= len(dims)


_ANY_OR_ALL = OpForm("by and or or", lambda op: reduction_kind(op) in ("and", "or"))
_VARIADIC = OpForm("of several operands", lambda op: len(op.results) > 1)
_CUSTOM_BODY = OpForm(
    "whose body is not one commutative op", lambda op: len(op.results) == 1 and not reduction_kind(op)
)
_CUSTOM_INIT = OpForm("whose initial value is not the identity of its body", _starts_off_identity)
_MIXED = OpForm("of several element types", lambda op: len({element_type(x) for x in (*op.operands, op.result)}) > 1)
_OVER_VIEW = OpForm("that may run in place over a reshape of another such result", endangered_operands)
_OVERLAPPING = OpForm("with overlapping windows", _overlaps)
_PADDED = OpForm("with padding", lambda op: any(_paddings(op)))
_NEGATIVE_PADDING = OpForm("with negative padding", lambda op: min(_paddings(op), default=0) < 0)

FORMS: dict[str, OpForm] = {
    **{
        name: OpForm(*form)
        for name, form in (
            INDEXING_FORMS | SHORT_INTEGER_FORMS | ARITHMETIC_FORMS | CARRY_FORMS | SYMBOLIC_FORMS | DYNAMIC_FORMS
        ).items()
    },
    **{name: OpForm(*form) for name, form in (FUSED | FOLDED | SATURATED | NON_FINITE_FORMS).items()},
    **{name: OpForm(*form) for name, form in (KERNEL_FORMS | FAR_FORMS | ZERO_FORMS).items()},
    **{name: OpForm(form.description, form.holds) for name, form in FENCE_FORMS.items()},
    "arithmetic.over_view": _OVER_VIEW,
    "dynamic_update_slice.over_view": _OVER_VIEW,
    "broadcast_in_dim.unsorted": OpForm(
        "whose dimensions do not ascend, those of size 1 included",
        lambda op: list(dims := integers(op, "broadcast_dimensions")) != sorted(dims),
    ),
    "cbrt.negative": OpForm("of an operand that may be negative", _may_be_negative),
    "bitcast_convert.resizing": OpForm(
        "between types of different widths", lambda op: len(shape_of(op.operands[0])) != len(shape_of(op.result))
    ),
    "broadcast_in_dim.permuting": OpForm("that reorders the dimensions of its operand", _permutes),
    "case.in_branch": OpForm("in a branch of another", is_in_branch),
    "case.many_branches": OpForm("with more than two branches", lambda op: len(op.regions) > 2),
    "case.nested_capture": OpForm("in a loop or a branch, that reads an outer value and not a copy", bare_captures),
    "case.repeated_capture": OpForm(
        "with a branch that uses an outer value twice",
        lambda op: any(idioms.repeated_captures(op, branch) for branch in range(len(op.regions))),
    ),
    "clamp.crossed": OpForm("whose lower bound may be above its upper one", idioms.bounds_may_cross),
    "compare.dynamic_high_rank": OpForm(
        "of a dynamic shape above rank 4", lambda op: DYNAMIC in shape_of(op.result) and len(shape_of(op.result)) > 4
    ),
    "compare.in_sort": OpForm("in the comparator of a sort", lambda op: op.parent.name == "stablehlo.sort"),
    "compare.ordered": OpForm("other than EQ and NE", lambda op: comparison_direction(op) not in ("EQ", "NE")),
    "compare.total_order": OpForm("in the total order of floats", is_total_order),
    "convolution.batch_grouped": OpForm("with batch groups", lambda op: op.attributes["batch_group_count"].value > 1),
    "convolution.constant_kernel": OpForm("whose kernel is constant", lambda op: is_constant(op.operands[1])),
    "convolution.dilated": OpForm("with a dilated kernel", _any_above_one("rhs_dilation")),
    "convolution.grouped": OpForm("with feature groups", lambda op: op.attributes["feature_group_count"].value > 1),
    "convolution.mixed": _MIXED,
    "convolution.mixed_groups": OpForm("in groups, whose kernel has fewer bits than its result", _has_narrow_groups),
    "convolution.volumetric": OpForm("with three spatial dimensions", lambda op: len(shape_of(op.result)) == 5),
    "convolution.negative_padding": _NEGATIVE_PADDING,
    "convolution.reversed": OpForm("with a reversed window", lambda op: any(integers(op, "window_reversal"))),
    "convolution.transposed": OpForm("with a dilated input", _any_above_one("lhs_dilation")),
    "convolution.unusual_rank": OpForm(
        "with no spatial dimension, or over three", lambda op: not 3 <= len(shape_of(op.result)) <= 5
    ),
    "custom_call.assertion": OpForm("that asserts a shape", _calls("shape_assertion")),
    "custom_call.lapack": OpForm("into LAPACK", _calls("lapack_")),
    "dot_general.mixed": _MIXED,
    "dot_general.unsorted": OpForm("that does not pair its contracting dimensions in order", _pairs_out_of_order),
    "fft.one_power_of_two": OpForm(
        "along one dimension, whose length is a power of two above 1",
        lambda op: [length > 1 and length.bit_count() for length in integers(op, "fft_length")] == [1],
    ),
    "divide.by_zero": OpForm("whose divisor may be 0", lambda op: bounds_of(op.operands[1]).may_be(0)),
    "dot_general.rotated": OpForm(
        "with a batch, whose right side may be transposed above rank 3, so that its first dimension moves",
        may_rotate_right_side,
    ),
    "dot_general.single_term": OpForm("whose sums have one term each", _has_single_terms),
    "dot_general.squaring": OpForm("with a batch, of what may be a transpose and itself", may_square_transposed),
    "dot_general.to_one_element": OpForm("that gives one element", lambda op: set(shape_of(op.result)) <= {1}),
    "dot_general.twice_transposed": OpForm(
        "with no batch, of which both sides may be transposed, the right one above rank 2", may_transpose_both_sides
    ),
    "dot_general.under_a_unit": OpForm(
        "with no batch, whose left side has 1 x n rows above rank 3", has_rows_under_a_unit
    ),
    "dot_general.variable_weights": OpForm(
        "with no batch, whose right side is no constant and may be transposed", may_be_fully_connected
    ),
    "dynamic_iota.several_dimensions": OpForm("of more than one dimension", lambda op: len(shape_of(op.result)) > 1),
    "iota.idle": OpForm(
        "along a dimension of size 1", lambda op: shape_of(op.result)[op.attributes["iota_dimension"].value] == 1
    ),
    "fft.radix_two": OpForm("of real numbers, whose lengths are powers of two", _is_radix_two),
    "pad.cropping_all": OpForm("whose negative padding leaves nothing of its operand", _crops_all),
    "pad.interior": OpForm("with interior padding", lambda op: any(integers(op, "interior_padding"))),
    "pad.negative": OpForm("with negative padding", crops),
    "pad.variable": OpForm("whose value is not constant", lambda op: constant_scalar(op.operands[1]) is None),
    "power.small_exponent": OpForm(
        "to a constant whole number from -2 to 3", lambda op: constant_scalar(op.operands[1]) in range(-2, 4)
    ),
    "power.unguarded": OpForm("that may meet a negative base, 0^0 or 1^inf", idioms.is_unguarded_power),
    "reduce.any_or_all": _ANY_OR_ALL,
    "reduce.argmax": OpForm("that is JAX's argmax or argmin", idioms.is_argmax),
    "reduce.argmax_of_one": OpForm("that is JAX's argmax or argmin of one element", _is_argmax_of_one),
    "reduce.argmax_of_i64": OpForm(
        "that is JAX's argmax or argmin of i64", lambda op: idioms.is_argmax(op) and element_type(op.operands[0]) == I64
    ),
    "reduce.bitwise": OpForm("by and, or or xor", lambda op: reduction_kind(op) in ("and", "or", "xor")),
    "reduce.custom_body": _CUSTOM_BODY,
    "reduce.custom_init": _CUSTOM_INIT,
    "reduce.no_dimensions": OpForm("over no dimension", lambda op: not integers(op, "dimensions")),
    "reduce.sum": OpForm("that is a sum", lambda op: reduction_kind(op) == "add"),
    "reduce.variadic": _VARIADIC,
    "reduce_window.any_or_all": _ANY_OR_ALL,
    "reduce_window.base_dilated": OpForm("with a dilated input", _any_above_one("base_dilations")),
    "reduce_window.cumulative": OpForm("that is a prefix scan", _is_cumulative),
    "reduce_window.custom_body": _CUSTOM_BODY,
    "reduce_window.custom_init": _CUSTOM_INIT,
    "reduce_window.dilated": OpForm("with a dilated window", _any_above_one("window_dilations")),
    "reduce_window.idle": OpForm("that gives each element a window of its own", _has_lone_elements),
    "reduce_window.many_dimensions": OpForm("that slides along more than three dimensions", _slides_along_many),
    "reduce_window.negative_padding": _NEGATIVE_PADDING,
    "reduce_window.non_pooling": OpForm("that is no sum or maximum, nor a running product", _is_not_pooling),
    "reduce_window.overlapping": _OVERLAPPING,
    "reduce_window.padded": _PADDED,
    "reduce_window.product": OpForm("that multiplies", lambda op: reduction_kind(op) == "multiply"),
    "reduce_window.unit_dilations": OpForm("that spells out dilations of 1", unit_dilations),
    "reduce_window.variadic": _VARIADIC,
    "reshape.around_transpose": OpForm("to or from a transpose.between_reshapes", idioms.is_around_shuffle),
    "return.empty_constant": OpForm("of a constant without elements", returned_empty_constants),
    "reshape.matrix_to_scalar": OpForm(
        "to a scalar from above rank 1", lambda op: not shape_of(op.result) and len(shape_of(op.operands[0])) > 1
    ),
    "reverse.apart": OpForm("of dimensions that are not adjacent", _reverses_apart),
    "reverse.idle": OpForm("of no dimension", lambda op: not integers(op, "dimensions")),
    "select_and_scatter.overlapping": _OVERLAPPING,
    "select_and_scatter.padded": _PADDED,
    "shift_right_arithmetic.unclamped": OpForm(
        "whose amount may be negative or reach the width",
        lambda op: not bounds_of(op.operands[1]).lies_within(0, element_type(op.result).bits - 1),
    ),
    "sort.custom_order": OpForm(
        "by more than one comparison of its first operand", lambda op: not idioms.sorts_by_first_operand(op)
    ),
    "sort.descending": OpForm(
        "that does not put the lesser of its first operand first", lambda op: not idioms.sorts_ascending(op)
    ),
    "sort.unstable": OpForm("that need not be stable", lambda op: not attributes_of(op).get("is_stable")),
    "sort.variadic": _VARIADIC,
    "top_k.distinct": OpForm("of integers whose low bits number them, so that none tie", idioms.ranks_distinct_keys),
    "top_k.single": OpForm("of rows with one element", lambda op: shape_of(op.operands[0])[-1] == 1),
    "transpose.between_reshapes": OpForm("between reshapes from and to at most rank 5", idioms.is_shuffle),
    "transpose.of_broadcast": OpForm("that may reorder the operand of a broadcast", permutes_broadcast),
    "while.inline": OpForm(
        "whose regions are not each one call of a `no_inline` function", lambda op: not is_outlined(op)
    ),
}
