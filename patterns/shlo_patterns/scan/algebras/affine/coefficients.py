"""`Coefficient`: what multiplies the state in an affine step, and its arithmetic."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.identities import identity_of
from shlo_patterns.core.tensor import Scalar, Tensor
from shlo_patterns.core.types import BOOL, DType, integer_type
from shlo_patterns.emit.layout import reshaped
from shlo_patterns.scan.algebras.affine import wide_floats
from shlo_patterns.scan.algebras.semirings import Semiring
from shlo_patterns.scan.batching.compact import alike


@dataclass(frozen=True)
class SemiringOps:
    """A semiring on one element type, as ops."""

    b: Builder
    semiring: Semiring
    dtype: DType
    zero: Scalar
    """The identity of `plus`."""
    guarded: bool
    """Whether products of coefficients are kept as wide floats."""

    def plus(self, x: Tensor, y: Tensor) -> Tensor:
        return self.b.elementwise(self.semiring.plus or "add", x, y)

    def times(self, x: Tensor, y: Tensor) -> Tensor:
        return self.b.elementwise(self.semiring.times or "multiply", x, y)

    def total(self, x: Tensor, dims: Sequence[int]) -> Tensor:
        return self.b.reduce(x, self.semiring.plus or "add", self.zero, dims)

    def with_dimension(self, x: Tensor, dim: int) -> Tensor:
        """`x` with a new dimension of size 1, whose place is counted from the end."""
        at = x.rank + 1 + dim
        return reshaped(self.b, x, [*x.shape[:at], 1, *x.shape[at:]])


@dataclass(frozen=True)
class Coefficient:
    """`value * 2^exponent` where `live`. Elsewhere the state is not read at all, so not even a NaN gets through.

    The parts are compact tensors of one rank. A missing one stands for one, zero or true.
    A value that has an exponent is a significand, as `wide_floats.split` gives it.
    """

    ops: SemiringOps
    value: Tensor | None = None
    exponent: Tensor | None = None
    live: Tensor | None = None

    @property
    def parts(self) -> list[Tensor]:
        return [part for part in (self.value, self.exponent, self.live) if part is not None]

    def map(self, move: Callable[[Tensor], Tensor]) -> Coefficient:
        value, exponent, live = (None if x is None else move(x) for x in (self.value, self.exponent, self.live))
        return Coefficient(self.ops, value, exponent, live)

    @property
    def needs_exponent(self) -> bool:
        """Whether its products are wide floats."""
        return self.ops.guarded and self.value is not None

    def closed(self) -> Coefficient:
        """The same, with the parts that a product of two would have."""
        return self._split() if self.needs_exponent and self.exponent is None else self

    def times(self, other: Coefficient) -> Coefficient:
        ops = self.ops
        masks = [live for live in (self.live, other.live) if live is not None]
        live = functools.reduce(Tensor.__and__, masks) if masks else None
        if self.value is None or other.value is None:
            return dataclasses.replace(other if self.value is None else self, live=live)
        if not ops.guarded:
            return Coefficient(ops, ops.times(self.value, other.value), None, live)
        (m, e), (n, f) = self._wide(), other._wide()
        return Coefficient(ops, m * n, e + f, live)._split()

    def block_products(self, size: int) -> Coefficient:
        """The wide product of each `size` steps in a row, by reductions, which XLA does not compute twice."""

        def product(x: Tensor, kind: str) -> Tensor:
            x = x if x.shape[0] > 1 else x.broadcast([size, *x.shape[1:]])
            grid = x.reshape([x.shape[0] // size, size, *x.shape[1:]])
            return self.ops.b.reduce(grid, kind, identity_of(kind, x.dtype), [1])

        significand, exponent = self._wide()
        live = None if self.live is None else product(self.live, "and")
        return Coefficient(self.ops, product(significand, "multiply"), product(exponent, "add"), live)._split()

    def negated(self, rank: int) -> Coefficient:
        return dataclasses.replace(self, value=-self.filled(rank))

    def reciprocal(self) -> Coefficient:
        assert self.value is not None
        if not self.ops.guarded:
            return dataclasses.replace(self, value=1 / self.value)
        significand, exponent = self._wide()
        return Coefficient(self.ops, 1 / significand, -exponent, self.live)._split()

    def plus(self, other: Coefficient, rank: int) -> Coefficient:
        ops = self.ops
        if self.exponent is None and other.exponent is None:
            live = None if self.live is None or other.live is None else self.live | other.live
            return Coefficient(ops, ops.plus(self._masked(rank), other._masked(rank)), None, live)
        pair = [c.map(lambda x: ops.with_dimension(x, -1)) for c in (self, other)]
        stacked = joined(pair, [rank + 1] * 2, lambda parts: ops.b.concatenate(alike(parts), rank))
        return stacked.total({rank: 2}, rank + 1)

    def total(self, sizes: dict[int, int], rank: int) -> Coefficient:
        """The sum over some dimensions, given with their full sizes."""
        ops, b, dims = self.ops, self.ops.b, list(sizes)

        def spread(x: Tensor) -> Tensor:
            return x.broadcast([sizes.get(dim, size) for dim, size in enumerate(x.shape)])

        live = None if self.live is None else b.reduce(spread(self.live), "or", False, dims)
        terms = self._masked(rank)
        if self.exponent is None:
            return Coefficient(ops, ops.total(spread(terms), dims), None, live)
        # Bring the terms to the exponent of the largest. A zero has no say in that.
        least = -2 * wide_floats.EXPONENT_LIMIT
        exponents = spread(b.select(b.equal(terms, 0), least, self.exponent))
        top = b.reduce(exponents, "maximum", least, dims)
        gaps = exponents - top.broadcast(exponents.shape, [dim for dim in range(rank) if dim not in sizes])
        scales = wide_floats.power_of_two(b.maximum(gaps, -wide_floats.largest_exponent(ops.dtype)), ops.dtype)
        return Coefficient(ops, ops.total(wide_floats.times_real(b, terms, scales), dims), top, live)._split()

    def after(self, earlier: Coefficient, order: int) -> Coefficient:
        """The coefficient of two steps: a product, of matrices if the order is above 1."""
        if order == 1:
            return self.times(earlier)
        expand = self.ops.with_dimension
        terms = self.map(lambda x: expand(x, -1)).times(earlier.map(lambda x: expand(x, -3)))
        rank = terms.parts[0].rank
        return terms.total({rank - 2: order}, rank)

    def scale(self, x: Tensor) -> Tensor:
        """The elementwise product with `x`, whether live or not."""
        if self.exponent is not None:
            return wide_floats.times_wide(self.ops.b, x, *self._wide())
        return x if self.value is None else self.ops.times(self.value, x)

    def _masked(self, rank: int) -> Tensor:
        value = self.filled(rank)
        return value if self.live is None else self.ops.b.select(self.live, value, self.ops.zero)

    def filled(self, rank: int) -> Tensor:
        """The value, with a missing one spelled out."""
        if self.value is not None:
            return self.value
        ops = self.ops
        return ops.b.full([1] * rank, identity_of(ops.semiring.times, ops.dtype), ops.dtype)

    def _wide(self) -> tuple[Tensor, Tensor]:
        assert self.value is not None
        return wide_floats.split(self.ops.b, self.value) if self.exponent is None else (self.value, self.exponent)

    def _split(self) -> Coefficient:
        """The same, with all of its magnitude in the exponent."""
        assert self.value is not None
        b, limit = self.ops.b, wide_floats.EXPONENT_LIMIT
        significand, exponent = wide_floats.split(b, self.value)
        if self.exponent is not None:
            exponent = b.clamp(-limit, exponent + self.exponent, limit)
        return Coefficient(self.ops, significand, exponent, self.live)


def joined(
    coefficients: Sequence[Coefficient | None], ranks: Sequence[int], move: Callable[[list[Tensor]], Tensor]
) -> Coefficient:
    """The result of an op that picks its elements from several operands. None is a coefficient that is not live."""
    present = [c for c in coefficients if c is not None]
    ops = present[0].ops
    b, blank = ops.b, Coefficient(ops)
    every = [c or blank for c in coefficients]
    value = exponent = live = None
    if any(c.exponent is not None for c in present):
        every = [c.closed() for c in every]
        dtype = integer_type(ops.dtype.real.bits)
        exponent = move([_or_full(b, c.exponent, rank, 0, dtype) for c, rank in zip(every, ranks, strict=True)])
    if any(c.value is not None for c in present):
        value = move([c.filled(rank) for c, rank in zip(every, ranks, strict=True)])
    if any(c is blank or c.live is not None for c in every):
        live = move([_or_full(b, c.live, rank, c is not blank, BOOL) for c, rank in zip(every, ranks, strict=True)])
    return Coefficient(ops, value, exponent, live)


def _or_full(b: Builder, x: Tensor | None, rank: int, fill: Scalar, dtype: DType) -> Tensor:
    return b.full([1] * rank, fill, dtype) if x is None else x
