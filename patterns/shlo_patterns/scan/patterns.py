"""The patterns that take a loop away: raising it, and unrolling it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from shlo_patterns.analysis.loops.loop import CountedLoop
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.emitter import Operand
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.pattern import Contract, Pattern
from shlo_patterns.core.walking import body_of, producer, walk
from shlo_patterns.scan.build import solve
from shlo_patterns.scan.chlo_scans import as_while
from shlo_patterns.scan.options import ScanOptions
from shlo_patterns.scan.plan import ScanPlan, plan_for
from shlo_patterns.scan.unrolling import UnrollBoundedLoop


class Raising(NamedTuple):
    loop: CountedLoop
    plan: ScanPlan | None
    """None for a loop of at most one step."""


class RaiseLoop(Pattern[Raising]):
    """Replaces a loop by maps, reductions and parallel scans."""

    root = "stablehlo.while"

    def __init__(self, options: ScanOptions) -> None:
        self._options = options

    def match(self, op: Operation) -> Raising:
        loop = CountedLoop(op)
        return Raising(loop, plan_for(loop.analyse(), self._options) if loop.steps > 1 else None)

    def rewrite(self, raising: Raising, b: Builder) -> Sequence[Operand]:
        loop, plan = raising
        if plan is None:
            return _unrolled(b, loop, loop.steps)
        return solve(b, plan, [*map(b.tensor, _unrolled(b, loop, plan.loop.skipped))])

    def describe(self, raising: Raising) -> str:
        return str(raising.plan or ("its one step is inlined" if raising.loop.steps else "it takes no step"))

    def contract(self, raising: Raising) -> Contract:
        reorders = raising.plan is not None and raising.plan.reorders_floats
        return Contract(
            reorders_floats=reorders,
            assumes_finite=reorders and self._options.assume_finite,
            relies_on=raising.loop.relies_on,
        )


class UnrollLoop(Pattern[CountedLoop]):
    """Replaces a loop by one copy of its body for each step."""

    root = "stablehlo.while"

    def __init__(self, max_steps: int, max_ops: int) -> None:
        self._max_steps, self._max_ops = max_steps, max_ops

    def match(self, op: Operation) -> CountedLoop:
        loop = CountedLoop(op)
        if loop.steps > self._max_steps:
            raise Decline(f"its {loop.steps} steps are more than the unroll limit of {self._max_steps}")
        if (ops := loop.steps * len(walk(op))) > self._max_ops:
            raise Decline(f"unrolling it takes about {ops} ops, over the budget of {self._max_ops}")
        return loop

    def rewrite(self, loop: CountedLoop, b: Builder) -> Sequence[Operand]:
        return _unrolled(b, loop, loop.steps)

    def describe(self, loop: CountedLoop) -> str:
        return f"{loop.steps} steps unrolled"

    def contract(self, loop: CountedLoop) -> Contract:
        return Contract(relies_on=loop.relies_on)


class ExpandChloScan(Pattern[Operation]):
    """Spells it as a while, to be raised or unrolled."""

    root = "chlo.scan"

    def __init__(self, raising: RaiseLoop | None) -> None:
        """With `raising`, a scan that it would not raise is left alone."""
        self._raising = raising

    def match(self, op: Operation) -> Operation:
        return op

    def rewrite(self, op: Operation, b: Builder) -> Sequence[Operand]:
        results = as_while(b, op)
        loop = producer(results[0].value) if results else None
        if self._raising and loop and loop.name == RaiseLoop.root:
            self._raising.match(loop)
        return results


def scan_patterns(options: ScanOptions) -> list[Pattern[Any]]:
    raising = RaiseLoop(options)
    return [raising] if options.form == "chlo" else [raising, ExpandChloScan(raising)]


def loop_removal_patterns(unroll_limit: int, max_ops: int) -> list[Pattern[Any]]:
    """For a back end without loops: raises a loop, or else unrolls it."""
    return [
        RaiseLoop(ScanOptions()),
        UnrollLoop(unroll_limit, max_ops),
        UnrollBoundedLoop(unroll_limit, max_ops),
        ExpandChloScan(None),
    ]


def _unrolled(b: Builder, loop: CountedLoop, steps: int) -> list[Value]:
    """The carries after the first steps."""
    carries = list(loop.op.operands)
    for _ in range(steps):
        carries = b.inline(body_of(loop.op, 1), carries)
    return carries
