"""What a value may turn into once a compiler has inlined calls and folded what it can.

Compilers differ in what they fold, so these answers err on the side of "it may".
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import compress

from shlo_patterns.analysis.facts import Analysis, Inquiry, facts_of
from shlo_patterns.analysis.known_values import KnownIndices, unbroadcast
from shlo_patterns.core.constants import constant_array, constant_scalar
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.ops import CHLO_ELEMENTWISE, CONSTANTS, ELEMENTWISE, MOVED_OPERANDS, MOVES
from shlo_patterns.core.types import DYNAMIC, element_type, shape_of
from shlo_patterns.core.walking import producer

_OPAQUE = ("stablehlo.bitcast_convert", "stablehlo.custom_call", "stablehlo.while")
_ABSORBING = tuple(f"stablehlo.{name}" for name in ("and", "multiply", "or", "power", "remainder"))
"""One constant operand can decide these, as in x * 0."""
_PARTS = tuple(f"stablehlo.{name}" for name in ("dynamic_slice", "gather", "slice"))
_JOINS = tuple(f"stablehlo.{name}" for name in ("concatenate", "dynamic_update_slice", "pad"))
_CANCELLING = tuple(f"stablehlo.{name}" for name in ("compare", "subtract", "xor"))
_BROADCASTS = ("stablehlo.broadcast_in_dim", "stablehlo.dynamic_broadcast_in_dim", "stablehlo.broadcast")


def _is_constant(op: Operation, value: Value) -> Inquiry[bool]:
    if op.name in _OPAQUE:
        return False
    for operand in [op.operands[value.result_number]] if op.name.endswith("_barrier") else op.operands:
        if not (yield operand):
            return False
    return True


is_constant = Analysis(_is_constant, lambda value: False, any)
"""Whether constants alone decide a value, in some call or branch. No compiler that we know of folds a bitcast."""


def _is_plain_constant(op: Operation, value: Value) -> Inquiry[bool]:
    if op.name in ELEMENTWISE or op.name in MOVES:
        return all((yield from facts_of(list(op.operands))))
    return op.name in CONSTANTS or op.name == "stablehlo.iota"


is_plain_constant = Analysis(_is_plain_constant, lambda value: False, all)
"""Whether a value comes from constants by elementwise ops and moves alone. A compiler may leave other ops unfolded."""


def _may_fold_to_splat(op: Operation, value: Value) -> Inquiry[bool]:
    if op.name in (*_PARTS, *_BROADCASTS):
        return (yield op.operands[0])
    if op.name == "stablehlo.iota":
        return bool(shape_of(value)[op.attributes["iota_dimension"].value] == 1)
    if op.name not in ELEMENTWISE and op.name not in MOVES:
        return len(op.results) == 1 and constant_scalar(op.result) is not None
    splats: list[bool] = yield from facts_of(list(op.operands))
    if op.name == "stablehlo.select":
        return splats[0] and any(splats[1:])
    return all(splats) or _cancels(op) or any(_may_decide(op, x) for x in compress(op.operands, splats))


def _cancels(op: Operation) -> bool:
    return op.name in _CANCELLING and op.operands[0] == op.operands[1] and not element_type(op.operands[0]).is_float


def _may_decide(op: Operation, splat: Value) -> bool:
    """Whether one operand may decide an op on integers, as in x * 0, x | -1 and 0 << x."""
    if element_type(splat).is_float or not (op.name in _ABSORBING or "shift" in op.name):
        return False
    while (spread := producer(splat)) is not None and spread.name in _BROADCASTS:
        splat = spread.operands[0]
    deciding = {"stablehlo.or": element_type(splat).wrap(-1), "stablehlo.remainder": 1}.get(op.name, 0)
    return (number := constant_scalar(splat)) is None or bool(number == deciding)


may_fold_to_splat = Analysis(_may_fold_to_splat, lambda value: False, any)
"""Whether constants that each repeat one number may decide a value, through elementwise ops, moves and reads."""


def _may_be_empty_mask(op: Operation, value: Value) -> Inquiry[bool]:
    if op.name != "stablehlo.convert" or not element_type(op.operands[0]).is_bool:
        return op.name in MOVES and all((yield from facts_of(list(op.operands))))
    mask = KnownIndices().component(op.operands[0], len(shape_of(value)), 0)
    return mask is None or not unbroadcast(mask).any()


may_be_empty_mask = Analysis(_may_be_empty_mask, lambda value: False, any)
"""Whether a value is converted from bools that may all be false, as `one_hot` of a class out of range is."""


def _is_uniform_constant(op: Operation, value: Value) -> Inquiry[bool]:
    if op.name in _BROADCASTS or op.name in ("stablehlo.convert", "stablehlo.reshape"):
        return (yield op.operands[0])
    return op.name in CONSTANTS and constant_scalar(value) is not None


is_uniform_constant = Analysis(_is_uniform_constant, lambda value: False, all)
"""Whether one constant number fills a value, in every call."""


def _joins_a_constant(op: Operation, value: Value) -> Inquiry[bool]:
    if op.name in _JOINS and any(map(is_constant, list(op.operands)[MOVED_OPERANDS[op.name]])):
        return True
    for operand in list(op.operands)[MOVED_OPERANDS.get(op.name, slice(0))]:
        if (yield operand):
            return True
    return False


_has_constant_part = Analysis(_joins_a_constant, lambda value: False, any)


def _may_fold(op: Operation, value: Value) -> Inquiry[bool]:
    name, operands = op.name, list(op.operands)
    if name in _OPAQUE or name == "stablehlo.optimization_barrier":
        return False
    if _cancels(op):
        return True
    if name == "stablehlo.select":
        return (yield operands[0]) + (yield operands[1]) + (yield operands[2]) >= 2
    if name in _PARTS and _has_constant_part(operands[0]):
        return True
    if name in ("stablehlo.dynamic_update_slice", "stablehlo.scatter"):  # The update may cover the operand.
        operands = operands[1:]
    elif name == "stablehlo.get_dimension_size":
        return bool(shape_of(operands[0])[op.attributes["dimension"].value] != DYNAMIC)
    if name in _ABSORBING:
        for operand in reversed(operands):
            if (yield operand) and not (name == "stablehlo.multiply" and _is_nonzero_constant(operand)):
                return True
    for operand in operands:
        if not (yield operand):
            return False
    return True


def _is_nonzero_constant(value: Value) -> bool:
    """Whether a value spreads a constant of which some element is not 0, as the scale of a norm does."""
    while (op := producer(value)) is not None and op.name in (*_BROADCASTS, "stablehlo.reshape"):
        value = op.operands[0]
    array = constant_array(value)
    return bool(constant_scalar(value) if array is None else unbroadcast(array).any())


may_fold = Analysis(_may_fold, lambda value: False, any)
"""Whether a value may become a constant before the barriers are removed, also by identities such as x * 0 = 0."""


def _may_be_broadcast(folds: Callable[[Value], bool], op: Operation, value: Value) -> Inquiry[bool]:
    """`folds` says whether a predicate may decide a select, or another operand leave a broadcast as it is."""
    if op.name in _BROADCASTS and _count(op.operands[0]) != _count(value):
        return _count(op.operands[0]) != 1 or DYNAMIC in shape_of(value) or not is_uniform_constant(op.operands[0])
    sources = list(op.operands)
    if op.name in ELEMENTWISE or op.name in CHLO_ELEMENTWISE:  # Such as x * 1 and -(-x).
        is_choice = op.name == "stablehlo.select" and folds(sources[0])
    elif op.name in MOVED_OPERANDS or op.name in _BROADCASTS:
        sources, is_choice = sources[MOVED_OPERANDS.get(op.name, slice(1))], True
        sources = [x for x in sources if op.name not in _JOINS or _count(x) == _count(value)]
    else:  # Such as a sum of one term.
        is_plain = op.name not in _OPAQUE and op.name != "stablehlo.optimization_barrier"
        sources, is_choice = [x for x in sources if is_plain and _count(x) == _count(value)], True
        if op.name in ("stablehlo.convolution", "stablehlo.dot_general"):
            return False
    found = False
    for source in sources:
        if (yield source):
            found = True
        elif not (is_choice or folds(source)):
            return False
    return found


def _count(value: Value) -> int:
    """The number of elements, with each dynamic size as one large number."""
    return math.prod(2**61 - 1 if size == DYNAMIC else size for size in shape_of(value))


may_be_broadcast = Analysis(partial(_may_be_broadcast, may_fold), lambda value: False, any)
"""Whether a value may become a broadcast that repeats elements, other than that of one constant."""


may_be_unmasked_broadcast = Analysis(partial(_may_be_broadcast, may_fold_to_splat), lambda value: False, any)
"""The same, if a constant mask is taken to have both truths. A masked softmax then reads no broadcast."""


def _may_be_grid(op: Operation, value: Value) -> Inquiry[bool]:
    if op.name in ELEMENTWISE or op.name in MOVES:
        return may_fold(value) and any((yield from facts_of(list(op.operands))))
    return op.name == "stablehlo.iota" and len(shape_of(value)) > 1


may_be_grid = Analysis(_may_be_grid, lambda value: False, any)
"""Whether a value may become an iota of several dimensions, which a compiler spells as a broadcast."""
