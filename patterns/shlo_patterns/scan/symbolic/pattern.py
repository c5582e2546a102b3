"""`RaiseSymbolicBatch`: runs the patterns for static loops on a loop whose step has dynamic sizes."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from shlo_patterns.analysis.loops.size_rules import computed_on
from shlo_patterns.analysis.loops.symbolic_sizes import is_symbolic
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.driver import Driver, Rewrite
from shlo_patterns.core.emitter import Operand, Region
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Block, Operation, Value, host_of
from shlo_patterns.core.pattern import Contract, Pattern
from shlo_patterns.core.types import I32
from shlo_patterns.core.walking import body_of, free_values, walk
from shlo_patterns.scan.copying import ops_run_by
from shlo_patterns.scan.marks import is_finished, user_mark
from shlo_patterns.scan.options import ScanOptions
from shlo_patterns.scan.symbolic.generalizing import Batch, Generalizer, Unalike
from shlo_patterns.scan.symbolic.specializing import Specialization

_STAND_INS = ([(29, 31), (17, 19), (11, 13)], [(41, 43), (59, 61), (71, 73)])
"""For each batch, two sizes that are close enough to get the same plan. If they do not, the next set is tried."""


@dataclass
class Outcome:
    """What was done to a loop. `rewrite` fills it in, since only a built scan shows whether it fits any batch."""

    loop: Operation
    remarks: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    contracts: list[Contract] = field(default_factory=list)
    relies_on: list[Operation] = field(default_factory=list)


class RaiseSymbolicBatch(Pattern[Outcome]):
    """Raises a loop with a symbolic batch."""

    root = "stablehlo.while"

    def __init__(self, static: Sequence[Pattern[Any]], options: ScanOptions) -> None:
        self._static, self._options = static, options

    def concerns(self, op: Operation) -> bool:
        if self._options.loops_are_legal and is_finished(op):
            return False
        return any(map(is_symbolic, _step_values(op)))

    def match(self, op: Operation) -> Outcome:
        if self._options.target == "cpu" and self._options.form == "auto" and not user_mark(op):
            raise Decline("on a CPU the loop stays, since it is faster than a scan for all but the smallest batch")
        if any(is_symbolic(x) and x.type.encoding is not None for x in (*free_values([op]), *_step_values(op))):
            raise Decline("its dynamic sizes have bounds")
        return Outcome(op)

    def rewrite(self, outcome: Outcome, b: Builder) -> Sequence[Operand]:
        for pairs in _STAND_INS:
            firsts, seconds = zip(*pairs, strict=True)
            with (
                contextlib.suppress(Unalike),
                self._raised(found := Outcome(outcome.loop), firsts) as (block, specialization),
                self._raised(Outcome(outcome.loop), seconds) as (twin, _),
            ):
                sizes = specialization.batch_sizes(b)
                results = Generalizer(b, [*map(Batch, sizes, pairs)]).block(block, twin)
                found.remarks.append(f"planned for a symbolic batch of {' by '.join(map(str, seconds[: len(sizes)]))}")
                vars(outcome).update(vars(found))
                for warning in found.warnings:
                    b.warn(warning)
                return results
        raise Unalike

    def describe(self, outcome: Outcome) -> str:
        return "; ".join(outcome.remarks)

    def contract(self, outcome: Outcome) -> Contract:
        return Contract(
            reorders_floats=any(x.reorders_floats for x in outcome.contracts),
            assumes_finite=any(x.assumes_finite for x in outcome.contracts),
            _normwise=any(x._normwise for x in outcome.contracts),
            relies_on=tuple(dict.fromkeys(outcome.relies_on)),
        )

    @contextlib.contextmanager
    def _raised(self, outcome: Outcome, stand_ins: Sequence[int]) -> Iterator[tuple[Block, Specialization]]:
        """A block beside the loop that gives its results, raised at the stand-ins. It is erased afterwards."""
        loop, built = outcome.loop, list[Specialization]()
        b = Builder(host_of(loop).ir.InsertionPoint(loop), loop.location)

        def specialized() -> Sequence[Value]:
            built.append(Specialization(b, loop, stand_ins))
            return built[0].results

        def note(rewrite: Rewrite) -> None:
            inside = set(walk(holder))
            outcome.relies_on += [op for op in rewrite.contract.relies_on if op not in inside]
            outcome.remarks.append(rewrite.description)
            outcome.warnings += rewrite.warnings
            outcome.contracts.append(rewrite.contract)

        try:
            holder = b.create("stablehlo.case", [b.constant(0, I32)], loop.results.types, {}, [Region([], specialized)])
            outcome.relies_on += built[0].relies_on
            if declined := Driver("raise-scan", observer=note).apply(holder, self._static):
                raise Decline(declined[-1].message)
            yield body_of(holder), built[0]
        finally:
            for op in reversed(b._created):
                op.erase()


def _step_values(loop: Operation) -> list[Value]:
    return [value for op in ops_run_by(loop) if not op.name.startswith("func.") for value in computed_on(op)]
