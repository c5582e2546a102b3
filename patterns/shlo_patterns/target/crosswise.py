"""Finds the ops that read the result of a reduction in two ways, as the `s[:, None] + s[None]` of distances does.

IREE fuses such an op into the reduction, and then reads that in only one of the ways. Equal reductions are merged
first, so any two with as many results count as one.
"""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from shlo_patterns.analysis.facts import Analysis, Inquiry, facts_of
from shlo_patterns.core.attributes import integers
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.ops import CHLO_ELEMENTWISE, ELEMENTWISE, MOVED_OPERANDS
from shlo_patterns.core.types import shape_of
from shlo_patterns.target.barriers import is_fence

_REDUCTIONS = tuple(f"stablehlo.{name}" for name in ("convolution", "dot", "dot_general", "reduce", "reduce_window"))
_LAYOUTS = tuple(
    f"stablehlo.{name}" for name in ("broadcast_in_dim", "dynamic_broadcast_in_dim", "reshape", "transpose")
)


class _Reading(NamedTuple):
    size: int
    """The number of the reduction's results."""
    moves: tuple[Hashable, ...] = ()
    is_spread: bool = False
    """Whether one of the moves repeats elements."""


_Readings = frozenset[_Reading]


def _long_dims(value: Value) -> list[int]:
    return [dim for dim, size in enumerate(shape_of(value)) if size != 1]


def _moved(op: Operation, reading: _Reading) -> _Reading:
    """A move is told by where it puts each dimension, not counting those of size 1."""
    olds, news = _long_dims(op.operands[0]), _long_dims(op.result)
    sizes = tuple(shape_of(op.result)[dim] for dim in news)
    if op.name == "stablehlo.reshape":
        is_idle = sizes == tuple(shape_of(op.operands[0])[dim] for dim in olds)
        return reading if is_idle else reading._replace(moves=(*reading.moves, sizes))
    order = integers(op, "permutation")
    targets = [*map(order.index, range(len(order)))] or integers(op, "broadcast_dimensions")
    places = tuple(news.index(targets[dim]) if targets[dim] in news else -1 for dim in olds)
    if places == tuple(range(len(news))):
        return reading
    return _Reading(reading.size, (*reading.moves, (sizes, places)), reading.is_spread or len(news) > len(olds))


def _crosses(readings: _Readings, others: _Readings) -> bool:
    return any(x.size == y.size and x.is_spread and y.is_spread and x != y for x in readings for y in others)


def _crossing(each: Sequence[_Readings]) -> list[int]:
    return [place for place, own in enumerate(each) if any(_crosses(own, earlier) for earlier in each[:place])]


def _readings_of(op: Operation, value: Value) -> Inquiry[_Readings]:
    if op.name in _REDUCTIONS:
        return frozenset([_Reading(math.prod(shape_of(value)))] if _long_dims(value) else [])
    if op.name in _LAYOUTS:
        return frozenset(_moved(op, reading) for reading in (yield op.operands[0]))
    if op.name in MOVED_OPERANDS and op.name != "stablehlo.select":  # Such as a slice of everything.
        whole = [x for x in list(op.operands)[MOVED_OPERANDS[op.name]] if x.type == value.type]
        return frozenset[_Reading]().union(*(yield from facts_of(whole)))
    if is_fence(op) or (op.name not in ELEMENTWISE and op.name not in CHLO_ELEMENTWISE):
        return frozenset()
    each: list[_Readings] = yield from facts_of(list(op.operands))
    fenced = _crossing(each)
    # Only spread readings can cross, so one of the others stands for all of its size. That keeps the sets small.
    kept = (reading for place, own in enumerate(each) if place not in fenced for reading in own)
    return frozenset({reading if reading.is_spread else reading.size: reading for reading in kept}.values())


_readings = Analysis[_Readings](_readings_of, lambda value: frozenset(), lambda each: frozenset().union(*each))


def crossing_operands(op: Operation) -> list[int]:
    return _crossing([*map(_readings, op.operands)]) if len(op.operands) > 1 else []
