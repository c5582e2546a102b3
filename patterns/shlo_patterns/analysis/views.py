"""What a value may be a view of, once a compiler has inlined calls and dropped ops that change nothing."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from shlo_patterns.analysis.facts import Analysis, Inquiry, facts_of
from shlo_patterns.analysis.folding import is_constant
from shlo_patterns.core.attributes import integers
from shlo_patterns.core.constants import constant_scalar
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.ops import ELEMENTWISE, MOVES, identity_of, op_names
from shlo_patterns.core.types import DYNAMIC, element_type, shape_of
from shlo_patterns.core.walking import body_of, producer, terminator_of

_SLICES = op_names("slice dynamic_slice real_dynamic_slice")
_SEE_THROUGH = _SLICES | op_names("abs bitcast_convert convert dynamic_reshape negate not reshape")
_IDLE_AT_EQUAL_SIZE = MOVES | op_names("dynamic_broadcast_in_dim reduce reduce_window")
_INSERTIONS = op_names("dynamic_pad dynamic_update_slice pad scatter")
_ALWAYS_NEW = op_names("convolution dot_general optimization_barrier scatter")


class View(NamedTuple):
    """Each field errs on the side of "it may"."""

    sliced_bits: float = 0
    """The size of the largest tensor of which it is a slice of several elements."""
    skips_last: bool = False
    """Whether such a slice has a stride in the last dimension that is longer than 1, or drops it."""
    skips_any: bool = False
    is_transposed: bool = False
    is_widened: bool = False
    """Whether it has been converted to a wider type. IREE repeats such a conversion in each kernel that reads it."""
    is_zero_extended: bool = False
    """Whether it is a bool or an unsigned integer that has been converted to a wider type."""
    is_inserted: bool = False
    """Whether it is the result of writing one tensor into another, as that of a `pad` is."""
    is_fenced: bool = False
    """Whether a barrier hides that it shares its buffer with another tensor."""

    @property
    def is_strided(self) -> bool:
        """Whether neighbours in its last dimension lie apart. A compiler may move a transpose past a slice."""
        return self.skips_last or (self.skips_any and self.is_transposed)


def bits_in(value: Value) -> float:
    return math.inf if DYNAMIC in shape_of(value) else math.prod(shape_of(value)) * element_type(value).bits


def _either(views: Sequence[View]) -> View:
    return View(*(max(field) for field in zip(View(), *views, strict=True)))


def _of_op(op: Operation, value: Value) -> Inquiry[View]:
    return _either([_own(op), View(is_inserted=op.name in _INSERTIONS), *(yield from facts_of(_sources(op, value)))])


def _of_argument(value: Value) -> View:
    """A loop's invariant carry is the value that it starts with."""
    if producer(value) is not None or (loop := value.owner.owner.operation).name != "stablehlo.while":
        return View()
    return view_behind(loop.operands[value.arg_number]) if is_invariant(loop, value.arg_number) else View()


view_behind: Analysis[View] = Analysis(_of_op, _of_argument, _either)


def _rank_sliced_from(op: Operation, value: Value) -> Inquiry[float]:
    is_slice = op.name in (*_SLICES, "chlo.top_k") or crops(op)
    return min([len(shape_of(op.operands[0])) if is_slice else math.inf, *(yield from facts_of(_sources(op, value)))])


rank_sliced_from = Analysis[float](_rank_sliced_from, lambda value: math.inf, min)
"""The lowest rank of a tensor that a value may be a slice of; infinite if there is none."""


def _may_fold_to_input(op: Operation, value: Value) -> Inquiry[bool]:
    if op.name == "stablehlo.while":
        return True
    if op.name in _ALWAYS_NEW or (op.name == "stablehlo.dynamic_update_slice" and op.operands[1].type != value.type):
        return False
    return any((yield from facts_of(list(op.operands))))


may_be_input: Analysis[bool] = Analysis(_may_fold_to_input, lambda value: True, any)
"""Whether the ops between an argument of the program and a value may all fold away, as `x + 0` and `x.T.T` do."""


def _own(op: Operation) -> View:
    if (op.name in _SLICES or crops(op)) and any(size != 1 for size in shape_of(op.result)):
        source = shape_of(op.operands[0])
        is_strided = op.name == "stablehlo.real_dynamic_slice" and constant_scalar(op.operands[3]) != 1
        spans = zip(source, shape_of(op.result), integers(op, "strides", [1] * len(source)), strict=True)
        skips = [is_strided or stride > 1 or size == 1 for whole, size, stride in spans if whole != 1]
        return View(bits_in(op.operands[0]), skips_last=any(skips[-1:]), skips_any=any(skips))
    if _is_constant_gather(op):
        return View(skips_last=integers(op, "slice_sizes")[-1:] == (1,), skips_any=True)
    if op.name == "chlo.top_k":  # It is a slice of a sort.
        is_single = op.attributes["k"].value == 1
        return View(bits_in(op.operands[0]), skips_last=is_single, skips_any=is_single)
    if op.name == "stablehlo.convert":
        old, new = element_type(op.operands[0]), element_type(op.result)
        is_widened = old.bits < new.bits
        return View(is_widened=is_widened, is_zero_extended=is_widened and old.kind in ("bool", "unsigned"))
    return View(is_transposed=op.name == "stablehlo.transpose", is_fenced=op.name == "stablehlo.optimization_barrier")


def _is_constant_gather(op: Operation) -> bool:
    """Whether it reads one window at a constant place, and so becomes a slice."""
    if op.name != "stablehlo.gather" or math.prod(shape_of(op.result)) != math.prod(integers(op, "slice_sizes")):
        return False
    return is_constant(op.operands[1])


def crops(op: Operation) -> bool:
    """Whether an op is a `pad` with a negative amount, which a compiler spells with a slice."""
    sides = "edge_padding_low", "edge_padding_high"
    return op.name == "stablehlo.pad" and any(amount < 0 for side in sides for amount in integers(op, side))


def _sources(op: Operation, value: Value) -> list[Value]:
    """The operands that may take the place of a result."""
    operands = list(op.operands)
    if op.name == "stablehlo.while":
        return [operands[value.result_number]] * is_invariant(op, value.result_number)
    if op.name in _SEE_THROUGH or crops(op) or _is_constant_gather(op):
        return operands[:1]
    if op.name in _IDLE_AT_EQUAL_SIZE:
        return [x for x in operands[: None if op.name == "stablehlo.concatenate" else 1] if _has_long_dims_of(x, value)]
    if op.name == "stablehlo.select":
        return operands[1:] if constant_scalar(operands[0]) is not None or operands[1] == operands[2] else []
    if op.name in ELEMENTWISE and len(operands) > 1:  # Such as x * 1 and maximum(x, x).
        variables = {x for x in operands if not _may_be_neutral(x, op)}
        return list(variables) if len(variables) == 1 else []
    return []


def is_invariant(loop: Operation, slot: int) -> bool:
    body = body_of(loop, 1)
    return bool(terminator_of(body).operands[slot] == body.arguments[slot])


def _has_long_dims_of(source: Value, result: Value) -> bool:
    long = [sorted(size for size in shape_of(value) if size != 1) for value in (source, result)]
    return long[0] == long[1] or (DYNAMIC in long[0] and len(long[0]) == len(long[1]))


def _may_be_neutral(value: Value, op: Operation) -> bool:
    source = producer(value)
    number = constant_scalar(source.operands[0] if source and source.name == "stablehlo.convert" else value)
    kind = op.name.removeprefix("stablehlo.")
    return number is not None and number.item() in (0, 1, identity_of(kind, element_type(value)))
