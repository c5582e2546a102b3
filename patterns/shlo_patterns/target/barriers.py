"""`FenceForm`, a form that a barrier removes, and how to tell a barrier that is in place."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.walking import producer

BARRIER = "stablehlo.optimization_barrier"


class FenceForm(NamedTuple):
    description: str
    holds: Callable[[Operation], object]
    side: Literal["operands", "results", "carries", "starts", "copies", "offsets"]
    places: Callable[[Operation], Sequence[int]]
    """Which values of that side go through the barrier.

    `copies` are operands that also get a buffer of their own. `offsets` are operands that get a hidden 0 added.
    """


def on_operands(description: str, places: Callable[[Operation], Sequence[int]]) -> FenceForm:
    return FenceForm(description, places, "operands", places)


def is_fence(op: Operation) -> bool:
    """Whether an op is a barrier, or stands in for one: a select on a dynamic shape, or a complex of fenced parts."""
    is_stand_in = op.name in ("stablehlo.select", "stablehlo.complex") and is_from_barrier(op.operands[0])
    return op.name == BARRIER or is_stand_in


def is_from_fence(value: Value) -> bool:
    return (op := producer(value)) is not None and is_fence(op)


def is_from_barrier(value: Value) -> bool:
    return (op := producer(value)) is not None and op.name == BARRIER


def before_barriers(value: Value) -> Value:
    while (op := producer(value)) is not None and op.name == BARRIER:
        value = op.operands[value.result_number]
    return value


def after_barriers(value: Value) -> Value:
    """What a value has become, if all that reads it is a barrier."""
    while len(uses := list(value.uses)) == 1 and uses[0].owner.operation.name == BARRIER:
        value = uses[0].owner.operation.results[uses[0].operand_number]
    return value
