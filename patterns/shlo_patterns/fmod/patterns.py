"""The remainder patterns, and the order in which they are tried."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.constants import constant_scalar
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.pattern import Pattern
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import F32, Array, DType, element_type
from shlo_patterns.fmod.exact import exact_remainder
from shlo_patterns.fmod.formats import PRECISIONS, Format


@dataclass(frozen=True)
class Division:
    lhs: Value
    rhs: Value
    divisor: Array | None
    """The number that fills `rhs`, if it is constant."""

    @classmethod
    def of(cls, op: Operation) -> "Division":
        lhs, rhs = op.operands
        return cls(lhs, rhs, constant_scalar(rhs))


class ExpandIntegerRemainder(Pattern[Division]):
    """x - (x / y) * y, or a mask where y is a power of two."""

    root = "stablehlo.remainder"

    def __init__(self, *, guards_overflow: bool) -> None:
        self._guards_overflow = guards_overflow

    def concerns(self, op: Operation) -> bool:
        return _is_integer(op)

    def match(self, op: Operation) -> Division:
        return Division.of(op)

    def rewrite(self, division: Division, b: Builder) -> list[Tensor]:
        x, y = b.tensor(division.lhs), b.tensor(division.rhs)
        size = 0 if division.divisor is None else abs(int(division.divisor))
        if size.bit_count() != 1:
            if self._guards_overflow and division.divisor is None and not x.dtype.is_unsigned:
                # The least integer over -1 overflows, and back ends differ on that. 1 leaves the same remainder.
                y = b.select(b.equal(y, -1), 1, y)
            # divide truncates toward zero, so the result takes the sign of x, as remainder must.
            return [x - b.divide(x, y) * y]
        low_bits = x & size - 1
        if x.dtype.is_unsigned:
            return [low_bits]
        # The mask rounds down, so a negative x that is no multiple comes out one `size` too high.
        return [b.select((x < 0) & b.not_equal(low_bits, 0), low_bits | -size, low_bits)]


class _FloatRemainder(Pattern[Division]):
    root = "stablehlo.remainder"

    def concerns(self, op: Operation) -> bool:
        return not _is_integer(op)

    def match(self, op: Operation) -> Division:
        dtype = element_type(op.result)
        if not dtype.is_float:
            raise Decline(f"StableHLO does not define the remainder of {dtype}")
        if not _has_zero_and_nan(dtype):
            raise Decline(f"{dtype} lacks a zero or a NaN, which a remainder can be")
        return Division.of(op)


class ExpandExactRemainder(_FloatRemainder):
    """C's fmod bit for bit, from the integer significands."""

    def rewrite(self, division: Division, b: Builder) -> list[Tensor]:
        x, y = b.tensor(division.lhs), b.tensor(division.rhs)
        # The 8-bit floats each encode their special values differently, and f32 holds them all.
        layout = Format(x.dtype if x.dtype.name in PRECISIONS else F32)
        known = (
            None if division.divisor is None else layout.unpack_constant(division.divisor.astype(layout.dtype.numpy))
        )
        divisor = known if known and 0 < known.magnitude < layout.infinity else y.astype(layout.dtype)
        return [exact_remainder(x.astype(layout.dtype), divisor, layout, b).astype(x.dtype)]


class ExpandFastRemainder(_FloatRemainder):
    """x - trunc(x / y) * y, which rounds twice and is not exact."""

    def rewrite(self, division: Division, b: Builder) -> list[Tensor]:
        x, y = b.tensor(division.lhs), b.tensor(division.rhs)
        quotient = x / y
        truncated = b.select(quotient < 0, b.elementwise("ceil", quotient), b.elementwise("floor", quotient))
        return [x - truncated * y]


def remainder_patterns(mode: Literal["exact", "fast"] = "exact") -> Sequence[Pattern[Any]]:
    exact = mode == "exact"
    return [ExpandIntegerRemainder(guards_overflow=exact), ExpandExactRemainder() if exact else ExpandFastRemainder()]


def _is_integer(op: Operation) -> bool:
    return element_type(op.result).is_integer


def _has_zero_and_nan(dtype: DType) -> bool:
    return dtype.bits >= 8 and dtype.name != "f8E8M0FNU"
