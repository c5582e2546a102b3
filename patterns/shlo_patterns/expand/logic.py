"""Ops on i1 as logic, as selects, or as i32 arithmetic."""

from collections.abc import Callable, Iterator
from functools import partial

from shlo_patterns.analysis.regions import canonical_kind
from shlo_patterns.core.attributes import comparison_direction
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.host import Operation
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import BOOL, I32, element_type
from shlo_patterns.expand.expansion import Expansion, Recipe

_Formula = Callable[..., Tensor]

# For each function: its formula in and, or and not; in selects; and on operands that are the integers 0 and 1.
_FORMULAS: dict[str, tuple[_Formula, _Formula, _Formula]] = {
    "and": (lambda b, x, y: x & y, lambda b, x, y: b.select(x, y, False), lambda b, x, y: x + y > 1),
    "or": (lambda b, x, y: x | y, lambda b, x, y: b.select(x, True, y), lambda b, x, y: x + y > 0),
    "not": (lambda b, x: ~x, lambda b, x: b.select(x, False, b.full_like(x, True)), lambda b, x: x < 1),
    "NE": (lambda b, x, y: (x | y) & ~(x & y), lambda b, x, y: b.select(x, ~y, y), Builder.not_equal),
    "EQ": (lambda b, x, y: (x & y) | ~(x | y), lambda b, x, y: b.select(x, y, ~y), Builder.equal),
    "LT": (lambda b, x, y: ~x & y, lambda b, x, y: b.select(x, False, y), lambda b, x, y: x < y),
    "GT": (lambda b, x, y: x & ~y, lambda b, x, y: b.select(y, False, x), lambda b, x, y: x > y),
    "LE": (lambda b, x, y: ~x | y, lambda b, x, y: b.select(x, y, True), lambda b, x, y: x <= y),
    "GE": (lambda b, x, y: x | ~y, lambda b, x, y: b.select(y, x, True), lambda b, x, y: x >= y),
    "select": (lambda b, c, x, y: (c & x) | (~c & y), Builder.select, lambda b, c, x, y: c * x + (1 - c) * y > 0),
}
_OPS = ("add", "multiply", "maximum", "minimum", "and", "or", "xor", "not", "compare", "select")


class ExpandLogic(Expansion):
    root = tuple(f"stablehlo.{name}" for name in _OPS)

    def concerns(self, op: Operation) -> bool:
        return element_type(op.operands[len(op.operands) - 1]).is_bool

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        name = op.name.removeprefix("stablehlo.")
        function = comparison_direction(op) if name == "compare" else "NE" if name == "xor" else name
        logic, selects, arithmetic = _FORMULAS[canonical_kind(function, BOOL)]
        if name not in ("and", "or", "not"):
            yield Recipe("logic", logic)
        if name != "select" and not self.target.lacks("select", BOOL):
            yield Recipe("selects", selects)
        yield Recipe("i32 arithmetic", partial(_on_integers, arithmetic))


def _on_integers(formula: _Formula, b: Builder, *operands: Tensor) -> Tensor:
    return formula(b, *(x.astype(I32) for x in operands))
