"""Floats as a significand and an integer exponent, whose products neither overflow nor underflow."""

import functools

import numpy as np

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import DType, integer_type

EXPONENT_LIMIT = 1 << 20
"""Exponents stop here, far outside every type's range, so that their sums do not wrap."""


def largest_exponent(dtype: DType) -> int:
    """An e for which 2^e, 2^-e and their products with a significand are all normal numbers."""
    return int(np.finfo(dtype.real.numpy).maxexp) - 4


def split(b: Builder, x: Tensor) -> tuple[Tensor, Tensor]:
    """(m, e) with x = m * 2^e, and 1 <= |m| < 4 for a normal x. Zero, infinity and NaN stay in m."""
    real, info = x.dtype.real, np.finfo(x.dtype.real.numpy)
    bias = int(info.maxexp) - 1
    parts = [b.elementwise(part, x, dtype=real) for part in ("real", "imag")] if x.dtype.is_complex else [x]
    fields = [b.shift_right(part.bitcast(integer_type(real.bits)), int(info.nmant)) & 2 * bias + 1 for part in parts]
    exponent = b.minimum(functools.reduce(b.maximum, fields), 2 * bias - 1) - bias
    return times_real(b, x, power_of_two(-exponent, real)), exponent


def power_of_two(exponent: Tensor, dtype: DType) -> Tensor:
    """2^exponent, which must be a normal number."""
    info = np.finfo(dtype.real.numpy)
    return (exponent + (int(info.maxexp) - 1) << int(info.nmant)).bitcast(dtype.real)


def times_real(b: Builder, x: Tensor, factor: Tensor) -> Tensor:
    """A product that, unlike a complex one, makes no NaN of an infinite part."""
    if x.dtype == factor.dtype:
        return x * factor
    parts = [b.elementwise(part, x, dtype=factor.dtype) * factor for part in ("real", "imag")]
    return b.elementwise("complex", *parts, dtype=x.dtype)


def times_again(b: Builder, product: Tensor, factor: Tensor) -> Tensor:
    """`product * factor`, behind a select that changes nothing but keeps XLA from merging two factors."""
    return b.select(b.not_equal(product, product), product + product, product) * factor


def times_wide(b: Builder, x: Tensor, significand: Tensor, exponent: Tensor) -> Tensor:
    """x * significand * 2^exponent, in three finite factors that all grow x or all shrink it."""
    most = 3 * largest_exponent(x.dtype)
    exponent = b.clamp(-most, exponent, most)
    # About a third, and never more than half, without the division that would end a fusion in XLA.
    third = b.elementwise("shift_right_arithmetic", exponent * 0x5555 + 0xAAAA, 16)
    factor = power_of_two(third, x.dtype).astype(x.dtype)
    # The significand goes first: if it is zero, the exponent means nothing.
    product = x * times_real(b, significand, power_of_two(exponent - third - third, x.dtype))
    return times_again(b, times_again(b, product, factor), factor)
