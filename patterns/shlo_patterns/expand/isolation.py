"""Copies what enters and leaves the regions of a loop or a branch, so that each value starts a buffer of its own."""

from dataclasses import dataclass

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.constants import constant_scalar
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.ops import BRANCHES
from shlo_patterns.core.pattern import Pattern
from shlo_patterns.core.types import BOOL, DYNAMIC, is_tensor, shape_of
from shlo_patterns.core.walking import body_of, has_uses, terminator_of
from shlo_patterns.emit.opaque import opaque_copy, opaque_truth, plus_opaque_zero, static_witness, with_opaque_sizes
from shlo_patterns.expand.fences import set_operands
from shlo_patterns.target.dynamic_forms import PACKED_FORMS, packed_places
from shlo_patterns.target.fence_forms import counter_slot
from shlo_patterns.target.rules import short_name
from shlo_patterns.target.target import Target


@dataclass(frozen=True)
class Isolate(Pattern[Operation]):
    """Copied the values that pass between the regions, each behind a barrier."""

    root = ("stablehlo.while", *BRANCHES)

    target: Target

    def concerns(self, op: Operation) -> bool:
        is_packed = any(rule.form in PACKED_FORMS for rule in self.target.why_illegal(op))
        return is_packed and not self.target.lacks(short_name(op.name))

    def rewrite(self, op: Operation, b: Builder) -> list[Value]:
        operands, places = list(op.operands), packed_places(op)
        for place in places:
            # IREE repeats a kernel that reads no buffer before each of its readers, and loses a loop's start that way.
            operands[place] = plus_opaque_zero(b, b.tensor(operands[place])).value
        operands = _copied(b, operands, places, hides_sizes=True)
        if op.name == "stablehlo.while" and (slot := counter_slot(op)) is not None:
            # If a loop is sure to run, IREE finds out late that a result has a size from outside it. See `_copied`.
            operands[slot] = b.barrier([b.tensor(operands[slot])])[0].value
        copy = b.clone(op, {})
        set_operands(copy, operands)
        is_branch = op.name in BRANCHES
        for number, end in enumerate([terminator_of(region.blocks[0]) for region in copy.regions]):
            # IREE merges the ends of branches that have the same ops, and then mixes up the sizes that they pass on.
            selects = number + 1 if is_branch else 1
            copies = _copied(Builder.before(end), list(end.operands), packed_places(end), is_branch, selects)
            set_operands(end, copies)
        if copy.name == "stablehlo.while" and (slot := counter_slot(copy)) is not None:
            _count_first(copy, slot)
        elif copy.name == "stablehlo.while":
            _read_flags(copy)
        return list(copy.results)


def _read_flags(loop: Operation) -> None:
    """IREE crashes on a carry of dynamic shape that only the condition reads, so the body waits for it too."""
    tested, body = body_of(loop, 0).arguments, body_of(loop, 1)
    b, end = Builder.before(terminator_of(body)), terminator_of(body)
    for slot, flag in enumerate(body.arguments):
        if has_uses(tested[slot]) and not has_uses(flag) and is_tensor(flag) and DYNAMIC in shape_of(flag):
            end.operands[slot] = opaque_copy(b, b.tensor(end.operands[slot]), opaque_truth(b, b.tensor(flag))).value


def _count_first(loop: Operation, slot: int) -> None:
    """A copy would hide the counter of a `for` loop. As the first result of the body, it starts a buffer too."""
    body = body_of(loop, 1)
    b, end = Builder.before(body.operations[0].operation), terminator_of(body)
    step = constant_scalar(end.operands[slot].owner.operands[1])
    assert step is not None
    end.operands[slot] = (b.tensor(body.arguments[slot]) + int(step)).value


def _copied(b: Builder, values: list[Value], places: list[int], hides_sizes: bool, selects: int = 1) -> list[Value]:
    """Static tensors share a barrier, since their places in a common buffer are constants.

    IREE mixes up the sizes of a kernel if it finds out late, as it does through a region, that two of them are equal.
    """
    tensors = {place: b.tensor(values[place]) for place in places}
    if hides_sizes:
        tensors = {place: with_opaque_sizes(b, x) for place, x in tensors.items()}
    static = [place for place, x in tensors.items() if DYNAMIC not in x.shape]
    groups = [group for group in [*([place] for place in places if place not in static), static] if group]
    # The witnesses come first, or each would share a buffer with the copy before it.
    for group, witness in [(group, static_witness(b, tensors[group[0]])) for group in groups]:
        for truth in b.barrier([*[b.constant(True, BOOL)] * selects, witness])[:selects]:
            tensors |= {place: opaque_copy(b, tensors[place], truth) for place in group}
    return [tensors[place].value if place in tensors else value for place, value in enumerate(values)]
