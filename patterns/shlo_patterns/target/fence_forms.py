"""The forms of ops that a compiler gets wrong only by fusing or folding them with their neighbours.

An `optimization_barrier` in the right place removes each of them, whatever stands around the op.
"""

import math

from shlo_patterns.analysis.facts import Analysis, Inquiry, facts_of
from shlo_patterns.analysis.folding import (
    is_plain_constant,
    may_be_broadcast,
    may_be_grid,
    may_be_unmasked_broadcast,
    may_fold,
    may_fold_to_splat,
)
from shlo_patterns.analysis.views import rank_sliced_from, view_behind
from shlo_patterns.core.attributes import comparison_direction, integers
from shlo_patterns.core.calls import is_public, runs_any
from shlo_patterns.core.constants import constant_scalar
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.ops import COPIED_OPERANDS, ELEMENTWISE, MOVES
from shlo_patterns.core.types import DYNAMIC, F32, element_type, shape_of
from shlo_patterns.core.walking import body_of, has_uses, producer, terminator_of
from shlo_patterns.target import folding_forms
from shlo_patterns.target.barriers import FenceForm, after_barriers, is_fence, is_from_barrier, on_operands
from shlo_patterns.target.crosswise import crossing_operands
from shlo_patterns.target.in_place_forms import IN_PLACE_FORMS
from shlo_patterns.target.near_misses import NEAR_MISSES

_SMALL_RESULT = 1024
_AROUND_A_SELECT = tuple(f"stablehlo.{name}" for name in ("compare", "convert", "negate", "not"))
"""The ops that make the truth and the other choice of a select that is a fence."""


def _is_exposed(value: Value) -> bool:
    """Whether the elements of a value go anywhere but to a fence or out of a public function."""
    return any(not _ends_fusion(use.owner.operation) for use in value.uses)


def _ends_fusion(op: Operation) -> bool:
    if op.name in _AROUND_A_SELECT:
        return all(_feeds_fence(use.owner.operation) for use in op.result.uses)
    if op.name == "stablehlo.reduce" and element_type(op.operands[0]).is_bool and DYNAMIC in shape_of(op.operands[0]):
        return _feeds_fence(op)
    is_result = op.name == "func.return" and is_public(op.parent)
    return is_result or is_fence(op) or op.name == "stablehlo.get_dimension_size"


def _feeds_fence(op: Operation) -> bool:
    return is_fence(op) or (
        op.name == "stablehlo.reduce" and all(is_fence(use.owner.operation) for use in op.results[0].uses)
    )


def _has_exposed_result(op: Operation) -> bool:
    return any(map(_is_exposed, op.results))


def _loses_a_result(sort: Operation) -> bool:
    return any(map(has_uses, sort.results)) and any(_is_exposed(x) or not has_uses(x) for x in sort.results)


def _is_loop(op: Operation) -> bool:
    return bool(op.name == "stablehlo.while")


def _used_results(op: Operation) -> list[int]:
    return [place for place, result in enumerate(op.results) if has_uses(result)]


def _lost_flags(loop: Operation) -> list[int]:
    """The carries that only the condition reads. A compiler drops them from the results, and not from the arguments."""
    if loop.name != "stablehlo.while" or not any(map(has_uses, loop.results)):
        return []
    tested, stepped = (body_of(loop, index).arguments for index in (0, 1))
    slots = (slot for slot, result in enumerate(loop.results) if not has_uses(result))
    return [slot for slot in slots if has_uses(tested[slot]) and not has_uses(stepped[slot])]


def _unmasked_broadcasts(op: Operation) -> list[int]:
    """A broadcast to a dynamic shape is made at run time, and not folded."""
    return [at for at, x in enumerate(op.operands) if DYNAMIC not in shape_of(x) and may_be_unmasked_broadcast(x)]


_may_be_dynamic_broadcast = folding_forms.may_come_from(
    lambda op: op.name == "stablehlo.dynamic_broadcast_in_dim", ELEMENTWISE.union(MOVES)
)
"""It stays a broadcast even if it repeats no element."""


def _spread_operands(op: Operation) -> list[int]:
    analyses = may_be_broadcast, may_be_grid, _may_be_dynamic_broadcast
    return [place for place, x in enumerate(op.operands) if any(may_be(x) for may_be in analyses)]


def _may_be_squeezed_badly(broadcast: Operation) -> bool:
    """Between reshapes, LiteRT's converter drops the sizes of 1 at both ends until the rank is below 6.

    It never ends if there are none, and it takes the elements for f32.
    """
    shape = shape_of(broadcast.result)
    if len(shape) < 6 or is_plain_constant(broadcast.operands[0]):
        return False
    is_squeezed = element_type(broadcast.result) == F32 and 1 in (shape[0], shape[-1])
    return not is_squeezed and _has_exposed_result(broadcast)


def _is_witness(reduce: Operation) -> bool:
    """Whether a barrier only waits for it, so that its value does not matter."""
    results = list(map(after_barriers, reduce.results))
    return all(map(is_from_barrier, results)) and not any(map(has_uses, results))


def _computed_splats(reduce: Operation) -> list[int]:
    inputs = enumerate([] if _is_witness(reduce) else list(reduce.operands)[: len(reduce.results)])
    return [place for place, x in inputs if may_fold_to_splat(x) and constant_scalar(x) is None]


def may_expand_dynamic_size(broadcast: Operation) -> bool:
    kept = integers(broadcast, "known_nonexpanding_dimensions")
    return any(size == DYNAMIC and dim not in kept for dim, size in enumerate(shape_of(broadcast.operands[0])))


def _outranks_sliced_tensor(op: Operation) -> bool:
    shape = shape_of(op.result)
    return set(shape) == {1} and rank_sliced_from(op.operands[0]) < len(shape)


def _zero_extended_operands(op: Operation) -> list[int]:
    return [place for place in (0, 1) if view_behind(op.operands[place]).is_zero_extended]


def _widened_operands(op: Operation) -> list[int]:
    data = list(op.operands)[COPIED_OPERANDS.get(op.name, slice(None))]
    return [place for place, x in enumerate(data) if view_behind(x).is_widened]


def _widened_group_kernel(convolution: Operation) -> list[int]:
    is_grouped = convolution.attributes["feature_group_count"].value > 1
    return [1] if is_grouped and all(view_behind(x).is_widened for x in convolution.operands) else []


def _bare_starts(op: Operation) -> list[int]:
    count, shape = len(op.results), shape_of(op.results[0])
    is_large = DYNAMIC in shape or math.prod(shape) > _SMALL_RESULT
    return [place for place in range(count, 2 * count) if is_large and not is_from_barrier(op.operands[place])]


def changing_carries(loop: Operation) -> list[int]:
    body = body_of(loop, 1)
    return [slot for slot, new in enumerate(terminator_of(body).operands) if new != body.arguments[slot]]


def _bare_carries(loop: Operation) -> list[int]:
    """The carries that change and come from no fence, in a loop that is no `for` loop."""
    if loop.name != "stablehlo.while" or counter_slot(loop) is not None:
        return []
    afters = terminator_of(body_of(loop, 1)).operands
    return [slot for slot in changing_carries(loop) if not _is_fenced_in(afters[slot], loop)]


def _is_fenced_in(value: Value, loop: Operation) -> bool:
    return (op := producer(value)) is not None and is_fence(op) and op.parent == loop


def counter_slot(loop: Operation) -> int | None:
    """The carry i of a `for` loop, which runs while `i < n` for a fixed n, and adds a constant to i."""
    condition, body = body_of(loop, 0), body_of(loop, 1)
    test, afters = producer(terminator_of(condition).operands[0]), terminator_of(body).operands
    if test is None or test.name != "stablehlo.compare" or comparison_direction(test) != "LT":
        return None
    slots = {argument: slot for slot, argument in enumerate(condition.arguments)}
    counter, limit = test.operands
    if counter not in slots or element_type(counter).kind != "signed":
        return None
    if limit in slots:
        is_fixed = afters[slots[limit]] == body.arguments[slots[limit]]
    else:
        is_fixed = constant_scalar(limit) is not None or (op := producer(limit)) is None or op.parent != loop
    step = producer(afters[slots[counter]])
    if not is_fixed or step is None or step.name != "stablehlo.add":
        return None
    counts = step.operands[0] == body.arguments[slots[counter]] and constant_scalar(step.operands[1]) is not None
    return slots[counter] if counts else None


def _reads_strided_view(op: Operation, value: Value) -> Inquiry[bool]:
    if is_fence(op):
        return False
    is_fused = op.name in ELEMENTWISE or op.name == "stablehlo.bitcast_convert"
    return view_behind(value).is_strided or (is_fused and any((yield from facts_of(list(op.operands)))))


_may_read_strided_view = Analysis(_reads_strided_view, lambda value: view_behind(value).is_strided, any)
"""Whether a value may be a slice that skips elements, or an elementwise function of one, which is fused with it."""

_OF_STRIDED_VIEW = FenceForm(
    "of what may be a slice that skips elements of its last dimension",
    lambda op: view_behind(op.operands[0]).is_strided,
    "operands",
    lambda op: [0],
)
_OF_SLICED_ELEMENT = FenceForm(
    "that only adds dimensions to one element, which may be sliced from a tensor of a lower rank",
    _outranks_sliced_tensor,
    "operands",
    lambda op: [0],
)


_OF_WIDENED = on_operands("of what may be a widened bool or unsigned integer", _zero_extended_operands)

_OF_CONVERSION = on_operands("of what may have been converted to a wider type", _widened_operands)

_AFTER_CONSTANT = FenceForm(
    "of a constant and what may be a transpose",
    folding_forms.has_constant_before_transpose,
    "operands",
    folding_forms.side_to_fence,
)

_READ_BY_TWINS = FenceForm(
    "that only one unary op reads, several times and in a called function or a loop",
    folding_forms.has_twin_readers,
    "results",
    _used_results,
)

FENCE_FORMS = {
    **{name: on_operands(*form) for name, form in NEAR_MISSES.items()},
    **IN_PLACE_FORMS,
    "broadcast_in_dim.of_sliced_element": _OF_SLICED_ELEMENT,
    "broadcast_in_dim.of_strided_slice": FenceForm(
        "that may expand a dynamic size, of what may be a slice that skips elements of its last dimension",
        lambda op: may_expand_dynamic_size(op) and view_behind(op.operands[0]).is_strided,
        "operands",
        lambda op: [0],
    ),
    "broadcast_in_dim.to_rank_six": FenceForm(
        "to rank 6, other than of f32 with a first or last size of 1, which is read without a barrier",
        _may_be_squeezed_badly,
        "results",
        _used_results,
    ),
    "case.unfenced": FenceForm(
        "with a loop in a branch, whose results are read without a barrier",
        lambda op: _has_exposed_result(op) and runs_any(op, _is_loop),
        "results",
        _used_results,
    ),
    "compare.of_converted_bool": on_operands(
        "of a constant and what may be a converted bool", folding_forms.converted_bools
    ),
    "concatenate.of_conversion": _OF_CONVERSION,
    "convert.of_broadcast": on_operands(
        "of what may be a broadcast, or an iota of several dimensions", _spread_operands
    ),
    "convolution.of_converted_groups": on_operands(
        "in groups, whose input and kernel may have been converted to a wider type", _widened_group_kernel
    ),
    "convolution.of_widened": _OF_WIDENED,
    "divide.of_constant": _AFTER_CONSTANT,
    "dot_general.of_flattened": on_operands(
        "of what may be a reshape from rank 6, from 1 x n rows above rank 3, or to a square",
        folding_forms.flattened_operands,
    ),
    "dot_general.of_widened": _OF_WIDENED,
    "elementwise.crosswise": on_operands(
        "whose operands may be the result of one reduction, spread in two ways", crossing_operands
    ),
    "elementwise.of_converted_bool": on_operands(
        "that is a CHLO function, of what may be a converted bool", folding_forms.bools_in_a_function
    ),
    "gather.of_one_element": on_operands(
        "of one element at rank 2 or more, whose indices may be constants",
        lambda op: (
            [1] if len(shape := shape_of(op.result)) > 1 and set(shape) == {1} and may_fold(op.operands[1]) else []
        ),
    ),
    "gather.of_strided_slice": on_operands(
        "of what may be computed from a slice that skips elements of its last dimension",
        lambda op: [0] if _may_read_strided_view(op.operands[0]) else [],
    ),
    "real_dynamic_slice.of_conversion": _OF_CONVERSION,
    "reduce.of_broadcast": on_operands("of what may be a broadcast, other than under a mask", _unmasked_broadcasts),
    "reduce.of_computed_splat": FenceForm(
        "of what constants may decide that each repeat one number", _computed_splats, "offsets", _computed_splats
    ),
    "reduce.unfenced": FenceForm(
        "of several operands, whose results are read without a barrier",
        lambda op: len(op.results) > 1 and _has_exposed_result(op),
        "results",
        _used_results,
    ),
    "reduce_window.unfenced_start": FenceForm(
        f"with more than {_SMALL_RESULT:,} results, whose initial values come from no barrier",
        _bare_starts,
        "starts",
        _bare_starts,
    ),
    "reshape.of_sliced_element": _OF_SLICED_ELEMENT,
    "reshape.read_by_twins": _READ_BY_TWINS,
    "reverse.of_strided_slice": _OF_STRIDED_VIEW,
    "sort.of_broadcast": FenceForm(
        "of several operands, of which one may be a broadcast",
        lambda op: len(op.results) > 1 and folding_forms.broadcast_operands(op),
        "operands",
        folding_forms.broadcast_operands,
    ),
    "sort.of_conversion": _OF_CONVERSION,
    "sort.unfenced": FenceForm(
        "of several operands, whose results do not all go to a barrier",
        lambda op: len(op.results) > 1 and _loses_a_result(op),
        "results",
        lambda op: range(len(op.results)),
    ),
    "subtract.from_constant": _AFTER_CONSTANT,
    "top_k.unused_indices": FenceForm(
        "whose indices may go unused", folding_forms.may_lose_indices, "results", lambda op: [0, 1]
    ),
    "transpose.read_by_twins": _READ_BY_TWINS,
    "while.unfenced": FenceForm(
        "whose results are read without a barrier",
        lambda op: _has_exposed_result(op) or _lost_flags(op),
        "results",
        lambda op: [*_used_results(op), *_lost_flags(op)],
    ),
    "while.unfenced_carries": FenceForm(
        "that is no `for` loop, and whose body does not end in a barrier",
        _bare_carries,
        "carries",
        _bare_carries,
    ),
}
