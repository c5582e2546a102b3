"""C's fmod, bit for bit, from integer arithmetic and without a loop.

Write |x| = s * 2^e and |y| = m * 2^f with integer significands. For a gap d = e - f >= 0,

    fmod(|x|, |y|) = (s * 2^d mod m) * 2^f,

and 2^d mod m comes from a few squarings. Floats only estimate quotients and never hold a result, so
a back end that flushes subnormals, fuses multiplies or divides inexactly gets the same bits.
"""

from dataclasses import dataclass

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.fmod.formats import Format, Unpacked


@dataclass(frozen=True)
class Modulus:
    """Arithmetic modulo m, for m below 2^p, in words a few bits wider than the p bits of their float."""

    m: Tensor | int
    inverse: Tensor | float
    """1 / m, reduced by 16 rounding errors so that an estimated quotient is never too large."""
    layout: Format

    @classmethod
    def of(cls, m: Tensor | int, layout: Format) -> "Modulus":
        shy_one = 1 - 16 * layout.estimate_error
        return cls(m, shy_one / (m.astype(layout.estimate) if isinstance(m, Tensor) else m), layout)

    def reduce(self, n: Tensor) -> Tensor:
        """A number congruent to n, with the sign of n, whose magnitude is below about m + 2^(4 - p) * |n|."""
        return n - self._multiple_below(n.astype(self.layout.estimate))

    def product(self, lhs: Tensor, rhs: Tensor) -> Tensor:
        """A number congruent to lhs * rhs and below 32 m, if that product is below about 2^p * m.

        Both terms wrap, but their difference is small, so it comes out right.
        """
        estimate = lhs.astype(self.layout.estimate)
        estimate *= estimate if rhs is lhs else rhs.astype(self.layout.estimate)
        return lhs * rhs - self._multiple_below(estimate)

    def _multiple_below(self, estimate: Tensor) -> Tensor:
        return (estimate * self.inverse).astype(self.layout.word) * self.m


def exact_remainder(x: Tensor, y: Tensor | Unpacked[int], layout: Format, b: Builder) -> Tensor:
    """fmod(x, y), where y is a tensor, or a finite constant other than zero."""
    bits = layout.bits_of(x)
    dividend = layout.unpack(bits, b)
    undefined = dividend.magnitude >= layout.infinity
    if isinstance(y, Tensor):
        divisor: Unpacked[Tensor] | Unpacked[int] = (variable := layout.unpack(layout.bits_of(y), b))
        undefined |= (variable.magnitude > layout.infinity) | b.equal(variable.magnitude, 0)
        m: Tensor | int = b.maximum(variable.significand, 1)
    else:
        divisor, m = y, y.significand
    gap = b.maximum(dividend.exponent - divisor.exponent, 0)
    if isinstance(m, int) and m.bit_count() == 1:
        residue = (dividend.significand << b.minimum(gap, layout.precision)) & (m - 1)
    else:
        residue = _scaled_residue(dividend.significand, gap, Modulus.of(m, layout), b)
    sign = bits ^ dividend.magnitude
    result = b.select(dividend.magnitude < divisor.magnitude, bits, sign | layout.pack(residue, divisor.exponent, b))
    return layout.float_of(b.select(undefined, layout.nan, result))


def _scaled_residue(significand: Tensor, gap: Tensor, modulus: Modulus, b: Builder) -> Tensor:
    """significand * 2^gap mod m."""
    # The gap's leading bits are one shift. That may reach the sign bit, which the first squaring drops.
    squarings = max(modulus.layout.exponent_bits - (modulus.layout.word.bits - 1).bit_length(), 0)
    power = modulus.reduce(1 << (b.shift_right(gap, squarings) if squarings else gap))
    for bit in reversed(range(squarings)):
        doubling = (b.shift_right(gap, bit) if bit else gap) & 1
        power = modulus.reduce(modulus.product(power, power) << doubling)
    residue = modulus.reduce(modulus.product(significand, power))
    return b.select(residue >= modulus.m, residue - modulus.m, residue)
