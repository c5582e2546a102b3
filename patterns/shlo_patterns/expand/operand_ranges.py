"""Keeps from an op the operands on which a back end stops or errs, such as a divisor of 0."""

from collections.abc import Iterator
from functools import partial

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.host import Operation
from shlo_patterns.core.pattern import Contract
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import F32, DType, element_type
from shlo_patterns.expand.expansion import Expansion, Recipe
from shlo_patterns.target.non_finite_forms import GREATEST_RADICAND
from shlo_patterns.target.rules import short_name


class GuardDivisor(Expansion):
    root = "stablehlo.divide"

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        if "by_zero" in self.illegal_forms(op):
            yield Recipe("a division by 1 in place of 0", _divide)


def _divide(b: Builder, x: Tensor, divisor: Tensor) -> Tensor:
    """The specification leaves the quotient by 0 open. XLA sets all its bits, and so do we."""
    is_zero = b.equal(divisor, 0)
    return b.select(is_zero, x.dtype.wrap(-1), b.divide(x, b.select(is_zero, 1, divisor)))


class ClampShift(Expansion):
    root = "stablehlo.shift_right_arithmetic"

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        if self.illegal_forms(op) == {"unclamped"}:
            yield Recipe("a shift by an amount below the width", _shift)


def _shift(b: Builder, x: Tensor, amount: Tensor) -> Tensor:
    """A negative amount counts as a large one, and each of those leaves only copies of the sign."""
    last = x.dtype.bits - 1
    return b.elementwise("shift_right_arithmetic", x, b.clamp(0, b.select(amount < 0, last, amount), last))


class ClampLogit(Expansion):
    root = "stablehlo.logistic"

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        if self.illegal_forms(op) == {"far"}:
            yield Recipe("the same function of a clamp", _logistic)


def _logistic(b: Builder, x: Tensor) -> Tensor:
    """Beyond these bounds the function is 0 or 1 in every type."""
    return b.elementwise("logistic", b.minimum(b.maximum(x, -1e4), 1e4))


class SplitRadicand(Expansion):
    root = ("stablehlo.log", "stablehlo.rsqrt", "stablehlo.sqrt")

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        if self.illegal_forms(op) == {"far"}:
            build = partial(_of_two_factors, short_name(op.name))
            yield Recipe("the same function of two factors", build, Contract(_approximates=True))


def _of_two_factors(name: str, b: Builder, x: Tensor) -> Tensor:
    """Up to the limit the second factor is 1, and changes no result."""
    factors = b.minimum(x, GREATEST_RADICAND), b.maximum(x * (1 / GREATEST_RADICAND), 1)
    first, second = (b.elementwise(name, factor) for factor in factors)
    return first + second if name == "log" else first * second


class Saturate(Expansion):
    root = "stablehlo.convert"

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        if "overflowing" in self.illegal_forms(op):
            yield Recipe("a conversion of a float that is in range", partial(_saturated, element_type(op.result)))


def _saturated(dtype: DType, b: Builder, x: Tensor) -> Tensor:
    """The specification leaves an overflow open. XLA gives the nearest integer of the type, and so do we."""
    (low, high), x = dtype.limits, x.astype(F32) if x.dtype.bits < 32 else x
    return b.minimum(b.maximum(x, low), high).astype(dtype)
