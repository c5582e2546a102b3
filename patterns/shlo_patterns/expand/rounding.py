"""The four roundings to an integer, from whichever of `floor`, `ceil` and `convert` the target has."""

from collections.abc import Callable, Iterator
from functools import partial

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.host import Operation
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import F32, F64, I32
from shlo_patterns.expand.expansion import Expansion, Recipe
from shlo_patterns.expand.sign import sign


class ExpandRounding(Expansion):
    root = ("stablehlo.floor", "stablehlo.ceil", "stablehlo.round_nearest_afz", "stablehlo.round_nearest_even")

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        if op.name in ("stablehlo.floor", "stablehlo.ceil"):
            other = "ceil" if op.name == "stablehlo.floor" else "floor"
            if not self.target.lacks(other):
                yield Recipe(f"-{other}(-x)", lambda b, x: -b.elementwise(other, -x))
        elif not (self.target.lacks("floor") and self.target.lacks("ceil")):
            yield Recipe("a floor and selects", partial(_round, op.name, lambda b, x: b.elementwise("floor", x)))
        yield Recipe("conversions and selects", partial(_round, op.name, _floor_by_conversion))


def _round(name: str, floor: Callable[[Builder, Tensor], Tensor], b: Builder, operand: Tensor) -> Tensor:
    """Splits |x| exactly into a whole part and a fraction. floor(x + 0.5) would be wrong, since that sum rounds."""
    x = operand.astype(F32) if operand.dtype.bits < 32 else operand
    magnitude = abs(x)
    whole = floor(b, magnitude)
    fraction = magnitude - whole  # NaN for an infinity, which fails every comparison.
    if name == "stablehlo.round_nearest_afz":
        goes_up = fraction >= 0.5
    elif name == "stablehlo.round_nearest_even":
        is_odd = floor(b, whole * 0.5) * 2 < whole
        goes_up = (fraction > 0.5) | (b.equal(fraction, 0.5) & is_odd)
    else:
        goes_up = (fraction > 0) & (x < 0 if name == "stablehlo.floor" else x > 0)
    return (b.select(goes_up, whole + 1, whole) * sign(b, x)).astype(operand.dtype)


def _floor_by_conversion(b: Builder, magnitude: Tensor) -> Tensor:
    """From 2^23 up an f32 is whole, and from 2^52 up an f64. The latter passes through i32 in two halves."""
    is_small = magnitude < (2.0**52 if magnitude.dtype == F64 else 2.0**23)
    small = b.select(is_small, magnitude, 0)

    def truncated(x: Tensor) -> Tensor:
        return x.astype(I32).astype(x.dtype)

    if magnitude.dtype != F64:
        return b.select(is_small, truncated(small), magnitude)
    high = truncated(small * 2.0**-26) * 2.0**26
    return b.select(is_small, high + truncated(small - high), magnitude)
