"""The last walk over a module, which finds every op and signature that is still illegal."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from shlo_patterns.core.driver import Reasons
from shlo_patterns.core.errors import PassError
from shlo_patterns.core.host import Operation
from shlo_patterns.core.remarks import Position, position_of, printable
from shlo_patterns.core.walking import walk
from shlo_patterns.legalize.bridges import is_bridge
from shlo_patterns.target.rules import Rule
from shlo_patterns.target.target import Target

_POSITIONS_SHOWN = 3


@dataclass
class IllegalKind:
    """The ops of one name that break one rule."""

    name: str
    rule: Rule
    ops: list[Operation] = field(default_factory=list)

    @property
    def first_positions(self) -> list[Position]:
        return [position_of(op.location) for op in self.ops[:_POSITIONS_SHOWN]]


def identity(op: Operation) -> int:
    """A key for an op that outlasts edits to its neighbours. The op's own hash covers its operands, and does not."""
    return hash(op.results[0] if len(op.results) else op.location)


def illegal_kinds(module: Operation, target: Target) -> list[IllegalKind]:
    """The illegal ops and signatures, each under the first rule that it breaks."""
    kinds: dict[tuple[str, Rule], IllegalKind] = {}
    for op in walk(module):
        if (broken := target.why_illegal(op)) and not is_bridge(op):
            kinds.setdefault((op.name, broken[0]), IllegalKind(op.name, broken[0])).ops.append(op)
    return list(kinds.values())


def require_legal(module: Operation, target: Target, reasons: Mapping[int, Reasons]) -> None:
    """Raises one error for all that is left. `reasons` has those of the plans, by `identity`."""
    lines = []
    for kind in illegal_kinds(module, target):
        first, *others = kind.first_positions
        why = "; ".join(dict.fromkeys(reason for _, reason in reasons.get(identity(kind.ops[0]), [])))
        subject = "the signature of a function" if kind.name == "func.func" else kind.name
        lines.append(f"{first}: error: cannot legalize {subject}: {why or 'we have no lowering for it'} [{kind.rule}]")
        if others:
            places = ", ".join([*map(str, others), *["..."] * (len(kind.ops) > _POSITIONS_SHOWN)])
            lines.append(f"  {len(kind.ops)} of this kind are left; the next are at {places}")
    if lines:
        raise PassError("\n".join(map(printable, lines)))
