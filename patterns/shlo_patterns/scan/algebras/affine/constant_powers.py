"""`ConstantPower`: a power of a constant float coefficient, computed by the pass in double precision."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import BOOL, Array
from shlo_patterns.scan.algebras.affine import wide_floats
from shlo_patterns.scan.algebras.affine.coefficients import Coefficient, SemiringOps


@dataclass(frozen=True)
class ConstantPower:
    """`significand * 2^exponent`. It stands in for a `Coefficient`, and costs no ops until it is applied."""

    ops: SemiringOps
    significand: Array
    exponent: Array
    is_matrix: bool

    @classmethod
    def of(cls, ops: SemiringOps, values: Array, exponent: Array | int = 0, *, is_matrix: bool) -> ConstantPower:
        shift = np.frexp(np.maximum(abs(values.real), abs(values.imag)))[1].astype(np.int64) - 1
        limit = wide_floats.EXPONENT_LIMIT
        exponent = np.where(values == 0, 0, np.clip(exponent + shift, -limit, limit))
        return cls(ops, _ldexp(values, -shift), exponent, is_matrix)

    @property
    def live(self) -> Tensor | None:
        """A zero of a matrix is an element of the state that a row does not read."""
        sparse = self.is_matrix and not self.significand.all()
        return self.ops.b.constant(self.significand != 0, BOOL) if sparse else None

    def map(self, move: Callable[[Tensor], Tensor]) -> ConstantPower:
        return self

    def as_coefficient(self, rank: int) -> Coefficient:
        b = self.ops.b
        values = b.constant(_ldexp(self.significand, self.exponent), self.ops.product_dtype or self.ops.dtype)
        return Coefficient(self.ops, values, live=self.live, span=wide_floats.FULL_SPAN).map(
            lambda x: x.reshape([1] * (rank - x.rank) + list(x.shape))
        )

    def after(self, earlier: ConstantPower, order: int) -> ConstantPower:
        if order == 1:
            values, top = self.significand * earlier.significand, self.exponent + earlier.exponent
        else:
            terms = self.significand[..., None] * earlier.significand[..., None, :, :]
            exponents = self.exponent[..., None] + earlier.exponent[..., None, :, :]
            exponents = np.where(terms == 0, -4 * wide_floats.EXPONENT_LIMIT, exponents)
            top = exponents.max(-2)
            values = _ldexp(terms, exponents - top[..., None, :]).sum(-2)
        return self.of(self.ops, values, top, is_matrix=self.is_matrix)

    def scale(self, x: Tensor) -> Tensor:
        """The product with `x`, in as few finite factors as the exponents allow."""
        b, dtype = self.ops.b, self.ops.dtype
        most = wide_floats.largest_exponent(dtype)
        exponent = np.clip(self.exponent, -3 * most, 3 * most) if self.ops.guarded else self.exponent
        powers = []
        while self.ops.guarded and abs(exponent).max() > most:
            excess = exponent - np.clip(exponent, -most, most)
            powers.append(np.clip(excess, -most, most))
            exponent = exponent - powers[-1]
        factors = [*(np.ldexp(1.0, power) for power in powers), _ldexp(self.significand, exponent)]
        with np.errstate(over="ignore"):
            constants = [b.constant(f.reshape(()) if f.size == 1 else f, dtype) for f in factors]
        return wide_floats.times_each(b, x, *constants)


def _ldexp(values: Array, exponent: Array) -> Array:
    with np.errstate(over="ignore", under="ignore"):
        scaled = np.array(np.ldexp(values.real, exponent), values.dtype)
        if values.dtype.kind == "c":
            scaled.imag = np.ldexp(values.imag, exponent)
    return scaled
