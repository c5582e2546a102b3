"""The forms of ops that write into a buffer, and that IREE refuses or gets wrong beside another user of that buffer."""

import math

from shlo_patterns.analysis.folding import may_fold, may_fold_to_splat
from shlo_patterns.analysis.views import bits_in, may_be_input, rank_sliced_from, view_behind
from shlo_patterns.core.attributes import edge_padding, integers
from shlo_patterns.core.calls import is_public, ops_run_by
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.ops import SPREADS, op_names
from shlo_patterns.core.types import DYNAMIC, is_tensor, shape_of
from shlo_patterns.core.walking import body_of, made_by
from shlo_patterns.target.barriers import FenceForm, is_fence, is_from_fence, on_operands
from shlo_patterns.target.folding_forms import may_come_from

_IN_PLACE = tuple(f"stablehlo.{name}" for name in ("dynamic_update_slice", "scatter", "sort"))


def _size(value: Value) -> tuple[object, float]:
    """What a reshape keeps: the element type, and the number of elements if that is static."""
    return value.type.element_type, math.inf if DYNAMIC in shape_of(value) else math.prod(shape_of(value))


def _updates_from_itself(op: Operation) -> list[int]:
    """Equal computations are merged, so a slice of any tensor that is large enough may be one of the operand."""
    updates = range(len(op.results) + 1, len(op.operands)) if op.name == "stablehlo.scatter" else [1]
    size = bits_in(op.operands[0])
    least = 1 if size == math.inf else max(size, 1)
    return [place for place in updates if view_behind(op.operands[place]).sliced_bits >= least]


def _whole_updates(scatter: Operation) -> list[int]:
    """The updates that may be the very tensor that they go into. A barrier would leave the two in one buffer."""
    count = len(scatter.results)
    pairs = ((at, scatter.operands[at], scatter.operands[at - count - 1]) for at in range(count + 1, 2 * count + 1))
    return [at for at, update, x in pairs if _size(update) == _size(x) and not may_fold(x) and not _is_copy(update)]


def _is_copy(value: Value) -> bool:
    return (select := made_by(value, "select")) is not None and is_fence(select)


def _sliced_operands(op: Operation) -> list[int]:
    return [place for place in range(len(op.results)) if rank_sliced_from(op.operands[place]) < math.inf]


def _fenced_operands(op: Operation) -> list[int]:
    return [place for place in range(len(op.results)) if view_behind(op.operands[place]).is_fenced]


_may_be_iota = may_come_from(
    lambda op: op.name.endswith("iota"), op_names("convert dynamic_broadcast_in_dim").union(SPREADS)
)


def _generated_operands(op: Operation) -> list[int]:
    """A tensor that reads no other. If its shape is dynamic, IREE lets two scatters write into one copy of it."""
    operands = list(op.operands)[: len(op.results)]
    return [place for place, x in enumerate(operands) if may_fold_to_splat(x) or _may_be_iota(x)]


def _inserted_twice(op: Operation) -> list[int]:
    """The operands that an op writes into a larger tensor, if they may have been made in that way themselves."""
    places = [1] if op.name == "stablehlo.dynamic_update_slice" else range(len(op.results))
    return [place for place in places if view_behind(op.operands[place]).is_inserted]


def _pads_inserted(op: Operation) -> bool:
    dilations = (*integers(op, "lhs_dilation"), *integers(op, "base_dilations"))
    return (any(map(any, edge_padding(op, 0))) or max(dilations, default=1) > 1) and bool(_inserted_twice(op))


def _shared_results(end: Operation) -> list[int]:
    """Among several results of a public function, those whose buffer an argument or an update in place may share."""
    if end.name != "func.return" or len(end.operands) < 2 or not is_public(end.parent):
        return []
    given = {_size(argument) for argument in body_of(end.parent).arguments if is_tensor(argument)}
    updated = {_size(x) for op in ops_run_by(end.parent) if op.name in _IN_PLACE for x in op.results if is_tensor(x)}

    def may_be_shared(result: Value) -> bool:
        if 0 in shape_of(result):
            return False
        is_only_returned = all(use.owner.operation.name == "func.return" for use in result.uses)
        is_last_update = is_only_returned and made_by(result, "dynamic_update_slice", "scatter")
        return (_size(result) in given and may_be_input(result)) or (_size(result) in updated and not is_last_update)

    return [at for at, x in enumerate(end.operands) if is_tensor(x) and not is_from_fence(x) and may_be_shared(x)]


_FROM_ITSELF = on_operands("whose update may be a slice of its operand", _updates_from_itself)
_INTO_BARRIER = FenceForm("whose operand may come from a barrier", _fenced_operands, "copies", _fenced_operands)
_INSERTED = "what may be the result of a `pad`, a `scatter` or a `dynamic_update_slice`"
_PADDING_INSERTED = FenceForm(f"that pads or dilates {_INSERTED}", _pads_inserted, "operands", _inserted_twice)

IN_PLACE_FORMS = {
    "convolution.of_insertion": _PADDING_INSERTED,
    "dynamic_update_slice.from_itself": _FROM_ITSELF,
    "dynamic_update_slice.into_barrier": _INTO_BARRIER,
    "dynamic_update_slice.of_insertion": on_operands(f"by {_INSERTED}", _inserted_twice),
    "pad.of_insertion": on_operands(f"of {_INSERTED}", _inserted_twice),
    "reduce_window.of_insertion": _PADDING_INSERTED,
    "return.unfenced": on_operands(
        "of several results, of which one may be an argument or be updated in place, and comes from no barrier",
        _shared_results,
    ),
    "scatter.by_itself": FenceForm(
        "whose update is as large as its operand, and no copy", _whole_updates, "copies", _whole_updates
    ),
    "scatter.from_itself": _FROM_ITSELF,
    "scatter.into_barrier": _INTO_BARRIER,
    "scatter.into_generated": FenceForm(
        "whose operand may repeat one number, or be an iota", _generated_operands, "copies", _generated_operands
    ),
    "scatter.into_slice": FenceForm("whose operand may be a slice", _sliced_operands, "copies", _sliced_operands),
}
