"""Builds a loop with a trip count for a `while` under `vmap`, in which each lane exits at a step of its own.

Every lane runs on to the limit, as if it never stopped. Its results are its values at the first test that it fails.
"""

from collections.abc import Mapping, Sequence

from shlo_patterns.analysis.loops.carries import LoopGraph
from shlo_patterns.analysis.loops.counters.lane_masks import Dims, LaneMask
from shlo_patterns.analysis.loops.graph import Node
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.emitter import Operand
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import BOOL
from shlo_patterns.core.walking import body_of, producer, terminator_of
from shlo_patterns.emit.speculation import Speculator
from shlo_patterns.scan.marks import copy_marks


def can_run_lanes_on(loop: LoopGraph, mask: LaneMask) -> bool:
    """Whether what a stopped lane computes reaches no other lane, and the ops that stop it are in plain sight."""
    yielded = terminator_of(body_of(loop.op, 1)).operands
    is_plain = _stands_for(loop.test, terminator_of(body_of(loop.op, 0)).operands[0]) and all(
        before in mask.held and _stands_for(after, value) and after.op.name == "stablehlo.select"
        for (before, after, _), value in zip(loop.carries, yielded, strict=True)
        if before in loop.changing
    )
    steps = ((carry.after.operands[1], mask.held[before]) for before, carry in loop.changing.items())
    return is_plain and mask.test.size > 0 and all(mask.keeps_lanes_apart(*step) for step in steps)


def _stands_for(node: Node, value: Value) -> bool:
    return node.value is not None and node.value == value


class _Unmasker(Speculator):
    """Copies a loop's condition so that it gives each lane's test, and its body so that it moves every lane on."""

    def __init__(self, b: Builder, loop: LoopGraph) -> None:
        super().__init__(b)
        self._bypassed = {loop.test.op: 0} | {carry.after.op: 1 for carry in loop.changing.values()}

    def changes(self, op: Operation) -> bool:
        return op in self._bypassed or super().changes(op)

    def changed(self, op: Operation, operands: list[Value], copies: Mapping[Value, Value]) -> Sequence[Operand]:
        return [operands[self._bypassed[op]]] if op in self._bypassed else super().changed(op, operands, copies)


def masked_lanes(b: Builder, loop: LoopGraph, mask: LaneMask, steps: int, carries: Sequence[Value]) -> list[Tensor]:
    initials, copier = dict(enumerate(map(b.tensor, carries))), _Unmasker(b, loop)
    lanes = {slot: mask.held[x.before] for slot, x in enumerate(loop.carries) if x.before in loop.changing}

    def run(region: int, free: Sequence[Tensor]) -> list[Tensor]:
        values = initials | dict(zip(lanes, free, strict=True))
        return [*map(b.tensor, copier.block(body_of(loop.op, region), values.values()))]

    def picked(running: Tensor, values: Sequence[Tensor]) -> list[Tensor]:
        pairs = zip(values, values[len(lanes) :], lanes.values(), strict=False)
        return [b.select(_spread(running, mask.dims, free, dims), free, kept) for free, kept, dims in pairs]

    def step(_: Tensor, running: Tensor, *values: Tensor) -> list[Tensor]:
        [passes], ahead = (run(region, values[: len(lanes)]) for region in (0, 1))
        return [running & passes, *(ahead[slot] for slot in lanes), *picked(running, values)]

    starts = [initials[slot] for slot in lanes]
    running, *values = b.for_loop(steps, [b.full(mask.test.shape, True, BOOL), *starts, *starts], step)
    copy_marks(loop.op, producer(running.value))
    return [*(initials | dict(zip(lanes, picked(running, values), strict=True))).values()]


def _spread(tests: Tensor, own: Dims, like: Tensor, dims: Dims) -> Tensor:
    """The test of each lane, for all the elements that a carry has in that lane."""
    tests = tests[tuple(slice(None) if dim in own else 0 for dim in range(tests.rank))]
    return tests.broadcast(like.shape, [dim for _, dim in sorted(zip(own, dims, strict=True))])
