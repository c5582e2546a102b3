"""The remainder patterns, and the order in which they are tried."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.pattern import Pattern
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import element_type


@dataclass(frozen=True)
class Division:
    lhs: Value
    rhs: Value


class ExpandIntegerRemainder(Pattern[Division]):
    """remainder(lhs, rhs) -> lhs - divide(lhs, rhs) * rhs, on integers."""

    root = "stablehlo.remainder"

    def match(self, op: Operation) -> Division:
        if not element_type(op.result).is_integer:
            raise Decline("not an integer")
        return Division(*op.operands)

    def rewrite(self, division: Division, b: Builder) -> list[Tensor]:
        lhs, rhs = b.tensor(division.lhs), b.tensor(division.rhs)
        return [lhs - b.divide(lhs, rhs) * rhs]


def remainder_patterns(mode: Literal["exact", "fast"] = "exact") -> Sequence[Pattern[Any]]:
    return [ExpandIntegerRemainder()]
