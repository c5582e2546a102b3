"""Finds the ops around a rewrite that must be cut out with it. The work is bounded, whatever the module's size."""

import collections
import math
from collections.abc import Collection, Iterable, Iterator, Sequence

from shlo_passes.verification.size_operands import has_dynamic_shape, size_operands
from shlo_patterns.core.calls import functions_called
from shlo_patterns.core.host import Operation, Value, host_of
from shlo_patterns.core.ops import CONSTANTS, SHARDING_IDENTITIES
from shlo_patterns.core.types import element_type, is_tensor, shape_of
from shlo_patterns.core.walking import attributes_of, free_values, is_pure, producer, walk

_MOST_OPS = 512
_MOST_OPS_GUESSED = 8
_LARGEST_CONSTANT_COPIED = 4096


def ancestors(values: Iterable[Value], stop: Collection[Value] = (), most: int = _MOST_OPS) -> list[Operation]:
    """The nearest ops that the values are computed from."""
    found: dict[Operation, None] = {}
    pending = collections.deque(values)
    while pending and len(found) < most:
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


def size_arithmetic(op: Operation) -> list[Operation]:
    """The ops on a few integers that compute the sizes which a dynamic op takes. Drawn sizes would seldom fit it."""
    found: dict[Operation, None] = {}
    pending = size_operands(op)
    while pending and len(found) < _MOST_OPS:
        source = producer(pending.pop())
        if source is None or source in found or not is_pure(source) or len(source.regions):
            continue
        if source.name == "stablehlo.get_dimension_size":
            found[source] = None
        elif all(map(_is_few_integers, source.operands)):
            found[source] = None
            pending += source.operands
    return list(found)


def _is_few_integers(value: Value) -> bool:
    is_small = is_tensor(value) and not has_dynamic_shape(value) and math.prod(shape_of(value)) <= _MOST_OPS_GUESSED
    return is_small and not element_type(value).real.is_float


def _can_fold(op: Operation) -> bool:
    if op.name == "func.call":
        inner = [inner for function in functions_called([op]).values() for inner in walk(function)]
        return all(inner_op.name.startswith("func.") or _can_fold(inner_op) for inner_op in inner)
    return op.name != "stablehlo.while" and (is_pure(op) or op.name in CONSTANTS | SHARDING_IDENTITIES)


def holds_weights(ops: Sequence[Operation]) -> bool:
    """Whether there is a constant among the ops, or in the functions that they call, that is costly to copy."""
    inner = [inner for function in functions_called(ops).values() for inner in walk(function)]
    return any(_is_weight(op) for op in (*ops, *inner) if op.name in CONSTANTS)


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
    known = {*operands, *(value for op in above for value in (*free_values([op]), *op.results))}
    # A value that no operand is computed from is itself computed from some that they share.
    aside = ancestors([value for value in reached if value not in known], stop=known)
    anchors = [*reached, *free_values(aside), *(result for op in (*relied_on, *aside) for result in op.results)]
    return [*relied_on, *aside, *_computed_from(anchors, above)]


def likely_links(operands: Sequence[Value], ignored: Sequence[Value]) -> list[Operation]:
    """For a pattern that has looked through producers: the nearby ops that it may have seen without saying so.

    Those are the producers of the operands that it ignores, and the ops that compute one operand from another.
    """
    near = [op for op in ancestors(operands, most=_MOST_OPS_GUESSED) if is_pure(op) and not len(op.regions)]
    producers = [op for op in near if any(result in ignored for result in op.results)]
    return [*producers, *_computed_from([*operands, *free_values(producers)], near)]


def _computed_from(values: Iterable[Value], candidates: Sequence[Operation]) -> Iterator[Operation]:
    reach = set(values)
    for op in in_order(candidates):
        if not reach.isdisjoint(free_values([op])):
            reach.update(op.results)
            yield op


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
