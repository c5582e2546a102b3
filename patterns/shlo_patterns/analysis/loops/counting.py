"""Finds a loop's counters and its trip count, in closed form."""

from collections.abc import Sequence
from typing import NamedTuple

from shlo_patterns.analysis.loops.graph import Node, in_order
from shlo_patterns.analysis.loops.progressions import Progression, Progressions
from shlo_patterns.analysis.loops.reading import Reader
from shlo_patterns.core.errors import Decline

_MIRRORED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE", "EQ": "EQ", "NE": "NE"}
_NEGATED = {"LT": "GE", "LE": "GT", "GT": "LE", "GE": "LT", "EQ": "NE", "NE": "EQ"}


class Carry(NamedTuple):
    """A value of a `while`: as a step finds it, as the step leaves it, and before the first step."""

    before: Node
    after: Node
    initial: Node


def trip_count(reader: Reader, condition: Node, carries: Sequence[Carry]) -> int:
    """The number of steps: guessed from how the first step moves the counters, then proved for all steps."""
    guesses = _guess_counters(reader, carries)
    at_first = _evaluated(reader, 1, guesses, [condition])
    if at_first.of(condition) == Progression(0):
        return 0
    steps = _first_failure(condition, at_first, negated=False)
    if steps:
        proved = counters(reader, carries, steps)
        at_exit = {before: Progression(c.start + c.stride * steps) for before, c in proved.items()}
        runs = _evaluated(reader, steps, proved, [condition]).of(condition) == Progression(1)
        if runs and _evaluated(reader, 1, at_exit, [condition]).of(condition) == Progression(0):
            return steps
    tests = [node for node in in_order([condition]) if node.kind == "compare" and at_first.of(node) is None]
    states = frozenset(c.before for c in carries if c.before not in guesses and not _is_shifted(c))
    culprit = next(iter(tests), condition)
    if culprit.depends_on(states):
        raise Decline(f"its exit depends on the state, in {culprit}")
    if tests:
        raise Decline(f"its trip count is known only at run time, in {culprit}")
    raise Decline(f"no trip count follows from {culprit}: the counter wraps, or never gets there")


def counters(reader: Reader, carries: Sequence[Carry], steps: int) -> dict[Node, Progression]:
    """The carries that are progressions, by induction: assume all, and drop those that a step does not keep so."""
    assumed = _guess_counters(reader, carries)
    while True:
        candidates = [carry for carry in carries if carry.before in assumed]
        values = _evaluated(reader, steps, assumed, [carry.after for carry in candidates])
        kept = {
            before: assumed[before]
            for before, after, _ in candidates
            if values.of(after) == assumed[before] + assumed[before].stride
        }
        if len(kept) == len(assumed):
            return kept
        assumed = kept


def _guess_counters(reader: Reader, carries: Sequence[Carry]) -> dict[Node, Progression]:
    constants = Progressions(reader, 1, {})
    first = {carry.before: value for carry in carries if (value := constants.of(carry.initial))}
    second = _evaluated(reader, 1, first, [carry.after for carry in carries if carry.before in first])
    return {
        before: Progression(first[before].start, value.start - first[before].start)
        for before, after, _ in carries
        if before in first and (value := second.of(after))
    }


def _evaluated(reader: Reader, steps: int, assumed: dict[Node, Progression], roots: Sequence[Node]) -> Progressions:
    values = Progressions(reader, steps, assumed)
    for node in in_order(roots):
        values.of(node)
    return values


def _is_shifted(carry: Carry) -> bool:
    """Whether a step only adds an invariant to the carry, as to a counter whose start is not known."""
    after = carry.after
    return after.kind in ("add", "subtract") and all(x is carry.before or not x.varies for x in after.operands)


def _first_failure(condition: Node, values: Progressions, *, negated: bool) -> int | None:
    """The first step at which a condition is false, if its integers were unbounded."""
    if condition.kind in ("reshape", "convert") and condition.operands[0].dtype.is_bool:
        return _first_failure(condition.operands[0], values, negated=negated)
    if condition.kind == "not":
        return _first_failure(condition.operands[0], values, negated=not negated)
    if condition.kind in ("and", "or"):
        failures = [_first_failure(operand, values, negated=negated) for operand in condition.operands]
        known = [failure for failure in failures if failure is not None]
        return (min if (condition.kind == "and") != negated else max)(known, default=None)
    if condition.kind != "compare":
        return None
    lhs, rhs = map(values.of, condition.operands)
    if lhs is None or rhs is None:
        return None
    gap, direction = rhs - lhs, _NEGATED[condition.params[0]] if negated else condition.params[0]
    if gap.stride > 0:
        gap, direction = gap * -1, _MIRRORED[direction]
    if direction in ("GT", "GE") or not gap.stride:
        return None
    return 1 if direction == "EQ" else max(0, -((gap.start + (direction == "LE")) // gap.stride))
