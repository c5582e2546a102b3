"""Finds the ops around a rewrite that must be cut out with it. The work is bounded, whatever the module's size."""

import collections
import math
from collections.abc import Collection, Iterable, Sequence

from shlo_patterns.core.calls import function_named, symbols_used
from shlo_patterns.core.host import Operation, Value, host_of
from shlo_patterns.core.types import shape_of
from shlo_patterns.core.walking import attributes_of, free_values, is_pure, producer, walk

_MOST_OPS = 512
_LARGEST_CONSTANT_COPIED = 4096


def ancestors(values: Iterable[Value], stop: Collection[Value] = ()) -> list[Operation]:
    """The nearest ops that the values are computed from."""
    found: dict[Operation, None] = {}
    pending = collections.deque(values)
    while pending and len(found) < _MOST_OPS:
        value = pending.popleft()
        if value not in stop and (op := producer(value)) is not None and op not in found:
            found[op] = None
            pending += free_values([op])
    return list(found)


def constant_origin(value: Value) -> list[Operation] | None:
    """The ops that compute a value from constants and the sizes of tensors alone, or None."""
    found: dict[Operation, None] = {}
    pending = [value]
    while pending:
        op = producer(pending.pop())
        if op is None or len(found) > _MOST_OPS:
            return None
        if op not in found:
            if not _can_fold(op):
                return None
            found[op] = None
            pending += [] if op.name == "stablehlo.get_dimension_size" else free_values([op])
    return list(found)


def _can_fold(op: Operation) -> bool:
    if op.name == "func.call":
        inner = [inner for function in functions_called([op]).values() for inner in walk(function)]
        return all(inner_op.name.startswith("func.") or _can_fold(inner_op) for inner_op in inner)
    return op.name != "stablehlo.while" and (is_pure(op) or op.name in ("arith.constant", "sdy.sharding_constraint"))


def functions_called(ops: Sequence[Operation]) -> dict[str, Operation]:
    """By name, with those that they call in turn."""
    found: dict[str, Operation] = {}
    pending = collections.deque(ops)
    while pending:
        user = pending.popleft()
        for name in symbols_used(user):
            if name not in found and (function := function_named(name, user)) and function.name == "func.func":
                found[name] = function
                pending.append(function)
    return found


def holds_weights(ops: Sequence[Operation]) -> bool:
    """Whether there is a constant among the ops, or in the functions that they call, that is costly to copy."""
    inner = [inner for function in functions_called(ops).values() for inner in walk(function)]
    return any(_is_weight(op) for op in (*ops, *inner) if op.name in ("stablehlo.constant", "arith.constant"))


def _is_weight(constant: Operation) -> bool:
    ir, value = host_of(constant).ir, attributes_of(constant).get("value")
    if value is not None and not isinstance(value, ir.DenseElementsAttr):  # A resource, whose data may be elided.
        return True
    is_splat = value is not None and value.is_splat
    return not is_splat and math.prod(shape_of(constant.result)) > _LARGEST_CONSTANT_COPIED


def links(operands: Sequence[Value], reached: Sequence[Value], relied_on: Sequence[Operation]) -> list[Operation]:
    """The ops that tie an op's operands to other values that its replacement uses, and to the ops relied on."""
    if not reached and not relied_on:
        return []
    above = ancestors(operands)
    feeds = {op: free_values([op]) for op in above}
    known = {*operands, *(value for values in feeds.values() for value in values)}
    known.update(result for op in above for result in op.results)
    # A value that no operand is computed from is itself computed from some that they share.
    aside = ancestors([value for value in reached if value not in known], stop=known)
    linked = dict.fromkeys([*relied_on, *aside])
    anchors = {*reached, *free_values(aside), *(result for op in linked for result in op.results)}
    for op in in_order(above):
        if not anchors.isdisjoint(feeds[op]):
            linked[op] = None
            anchors.update(op.results)
    return list(linked)


def in_order(ops: Iterable[Operation]) -> list[Operation]:
    """Each op once, after those among them that it uses."""
    waiting, ordered = dict.fromkeys(ops), []
    for root in list(waiting):
        stack = [(root, False)]
        while stack:
            op, is_ready = stack.pop()
            if is_ready:
                ordered.append(op)
            elif op in waiting:
                del waiting[op]
                feeders = [feeder for feeder in map(producer, free_values([op])) if feeder is not None]
                stack += [(op, True), *((feeder, False) for feeder in reversed(feeders))]
    return ordered
