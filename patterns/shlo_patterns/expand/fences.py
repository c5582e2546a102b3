"""Puts an `optimization_barrier` where a compiler must not fuse or fold an op with its neighbours."""

import collections
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.ops import ALL_OPS
from shlo_patterns.core.pattern import Pattern
from shlo_patterns.core.types import DYNAMIC, I32, is_tensor, plain_dtype, shape_of
from shlo_patterns.core.walking import body_of, own_attributes, terminator_of, walk
from shlo_patterns.emit.bits import through_parts
from shlo_patterns.emit.opaque import opaque_copy, opaque_truth, plus_opaque_zero, static_witness
from shlo_patterns.target.barriers import BARRIER, FenceForm
from shlo_patterns.target.fence_forms import FENCE_FORMS
from shlo_patterns.target.rules import names_covering, op_of_form, short_name
from shlo_patterns.target.target import Target

_FENCED = {op_of_form(name) for name in FENCE_FORMS}


@dataclass(frozen=True)
class Fence(Pattern[Operation]):
    """Kept the op apart from its neighbours by a barrier."""

    root = tuple(op for op in sorted({*ALL_OPS, "func.return"}) if names_covering(op) & _FENCED)

    target: Target

    def concerns(self, op: Operation) -> bool:
        return bool(self._forms(op)) and not self.target.lacks(short_name(op.name))

    def _forms(self, op: Operation) -> list[FenceForm]:
        return [FENCE_FORMS[rule.form] for rule in self.target.why_illegal(op) if rule.form in FENCE_FORMS]

    def rewrite(self, op: Operation, b: Builder) -> list[Value]:
        places: dict[str, list[int]] = collections.defaultdict(list)
        for form in self._forms(op):
            places[form.side] += [place for place in form.places(op) if place not in places[form.side]]
        operands = self._fenced(b, list(op.operands), places["operands"])
        for place in places["copies"]:
            x = b.tensor(operands[place])
            operands[place] = opaque_copy(b, x, opaque_truth(b, x)).value
        for place in places["offsets"]:
            operands[place] = plus_opaque_zero(b, b.tensor(operands[place])).value
        for place in places["starts"]:
            operands[place] = _start_of_its_own(b, op, operands[place])
        copy = b.clone(op, {})
        set_operands(copy, operands)
        if places["carries"]:
            end = terminator_of(body_of(copy, 1))
            set_operands(end, self._fenced(Builder.before(end), list(end.operands), places["carries"]))
        return self._fenced(b, list(copy.results), places["results"])

    def _fenced(self, b: Builder, values: Sequence[Value], places: Sequence[int]) -> list[Value]:
        """`values`, with those at `places` behind a fence. A use of one of these then counts as a use of all."""
        takes_dynamic = not any(rule.trait == "dynamic" for rule in self.target.rules_for(BARRIER))
        soft = [at for at in places if not takes_dynamic and is_tensor(values[at]) and DYNAMIC in shape_of(values[at])]
        fenced = {}
        if soft:
            truth = opaque_truth(b, *(b.tensor(values[place]) for place in places))
            fenced = {place: opaque_copy(b, b.tensor(values[place]), truth).value for place in soft}
        for place in places:
            if place not in soft and (dtype := plain_dtype(values[place].type)) and dtype.is_complex:
                fenced[place] = through_parts(b, lambda part: b.barrier([part])[0], b.tensor(values[place])).value
        if hard := [place for place in places if place not in fenced]:
            chosen = [values[place] for place in hard]
            fenced.update(zip(hard, b.create(BARRIER, chosen, [x.type for x in chosen]).results, strict=True))
        return [fenced.get(place, value) for place, value in enumerate(values)]


def _start_of_its_own(b: Builder, op: Operation, start: Value) -> Value:
    """Equal barriers are merged, so this one also gets the input of the op, and a checksum of the rest."""
    rest = [(inner.name, sorted(map(str, own_attributes(inner).items()))) for inner in walk(op)]
    checksum = b.constant(zlib.crc32(str(rest).encode()) >> 1, I32)
    return b.barrier([b.tensor(start), static_witness(b, b.tensor(op.operands[0])), checksum])[0].value


def set_operands(op: Operation, values: Sequence[Value]) -> None:
    for place, value in enumerate(values):
        op.operands[place] = value
