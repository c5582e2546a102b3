"""`clamp`, `minimum` and `maximum` by comparisons."""

from collections.abc import Iterator
from functools import partial

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import F32, element_type
from shlo_patterns.expand.expansion import Expansion, Recipe


class ExpandClamp(Expansion):
    root = "stablehlo.clamp"

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        yield Recipe("a maximum and a minimum", lambda b, low, x, high: b.minimum(b.maximum(x, low), high))


class ExpandExtremum(Expansion):
    root = ("stablehlo.maximum", "stablehlo.minimum")

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        if (dtype := element_type(op.result)).is_complex:
            raise Decline("complex numbers cannot be compared")
        if not dtype.is_bool:
            yield Recipe("comparisons and selects", partial(_extremum, "GT" if "maximum" in op.name else "LT"))


def _extremum(direction: str, b: Builder, x: Tensor, y: Tensor) -> Tensor:
    wins = b.compare(direction, x, y)
    if x.dtype.is_float:  # A NaN wins. The two zeros compare equal, but their reciprocals do not.
        reciprocals = [1 / (z.astype(F32) if z.dtype.bits < 16 else z) for z in (x, y)]
        wins |= b.not_equal(x, x) | (b.equal(x, y) & b.compare(direction, *reciprocals))
    return b.select(wins, x, y)
