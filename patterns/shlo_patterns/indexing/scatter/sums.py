"""Adds updates to the rows of a table with one-hot matrix products."""

import functools
import math
import operator

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import F32, F64, I32, DType, integer_type
from shlo_patterns.emit.bits import bit_field, shifted_left
from shlo_patterns.indexing.shared.onehot import Extents, OneHot, product_cost
from shlo_patterns.target.budget import Cost

_F32_DIGITS = 24
_INFINITE = 2.0**64
"""A weight that no count of finite updates reaches."""


def can_sum(dtype: DType, positions: int) -> bool:
    """Integers are summed in f32, in pieces so small that no sum rounds."""
    return not dtype.is_integer or (dtype.bits >= 8 and _piece_bits(positions) >= 1)


def sum_cost(extents: Extents, dtype: DType, group: int) -> Cost:
    table = extents.batches * extents.height * extents.width
    if dtype.is_integer:
        planes = -(-dtype.bits // max(_piece_bits(extents.positions), 1))
        return Cost(6 + 9 * planes, elements=table * planes) + product_cost(extents, group, planes)
    cost = Cost(50, elements=4 * table) + product_cost(extents, group, 3, _accumulator(dtype.real).bits // 8)
    return cost * (1 + dtype.is_complex)


def add_rows(b: Builder, table: Tensor, numbers: Tensor, rows: Tensor, group: int) -> Tensor:
    """`table[b, numbers[b, m], :] += rows[b, m, :]`, where the sum may be grouped in any way."""
    dtype = table.dtype
    onehot = OneHot(b, numbers, table.size(1), group, _accumulator(dtype.real))
    if dtype.is_integer:
        return table + _integer_sums(b, onehot, rows)
    if not dtype.is_complex:
        return _add_floats(b, onehot, table, rows)
    parts = [[b.elementwise(part, x, dtype=dtype.real) for x in (table, rows)] for part in ("real", "imag")]
    return b.elementwise("complex", *(_add_floats(b, onehot, *pair) for pair in parts), dtype=dtype)


def _integer_sums(b: Builder, onehot: OneHot, rows: Tensor) -> Tensor:
    dtype, bits = rows.dtype, _piece_bits(rows.shape[1])
    wide = integer_type(max(dtype.bits, 32))
    words = rows.bitcast(integer_type(dtype.bits)).astype(wide)
    sums = [
        shifted_left(onehot.sum(bit_field(b, words, shift, bits).astype(F32)).astype(wide), shift)
        for shift in range(0, dtype.bits, bits)
    ]
    total = functools.reduce(operator.add, sums)
    if (spare := wide.bits - dtype.bits) > 0:  # A conversion need not wrap, so it gets only what fits.
        total = b.elementwise("shift_right_arithmetic", total << spare, spare)
    return total.astype(integer_type(dtype.bits)).bitcast(dtype)


def _add_floats(b: Builder, onehot: OneHot, table: Tensor, rows: Tensor) -> Tensor:
    # The product multiplies every update by 0 or 1, so infinities and NaN are counted apart. A NaN is both infinities.
    rows = rows.astype(_accumulator(rows.dtype))
    finite = onehot.sum(b.select(abs(rows) < math.inf, rows, 0))
    falls = onehot.sum((~(rows > -math.inf)).astype(rows.dtype)) > 0
    # Only -0 changes no number. The same count shows which elements have any other update, and which rise.
    changes = ~_is_negative_zero(b, rows)
    weights = onehot.sum(b.select(rows < math.inf, changes.astype(rows.dtype), _INFINITE))
    rises = weights >= _INFINITE
    finite = b.select(b.equal(finite, 0), 0, finite)
    total = b.select(
        rises, b.select(falls, math.nan, b.full_like(finite, math.inf)), b.select(falls, -math.inf, finite)
    )
    return b.select(weights > 0, (table.astype(rows.dtype) + total).astype(table.dtype), table)


def _is_negative_zero(b: Builder, tensor: Tensor) -> Tensor:
    # An f64 zero keeps its sign as an f32, which needs no 64-bit integer.
    return b.equal(tensor, 0) & b.equal(tensor.astype(F32).bitcast(I32), I32.limits[0])


def _accumulator(dtype: DType) -> DType:
    return F64 if dtype == F64 else F32


def _piece_bits(positions: int) -> int:
    return _F32_DIGITS - (positions - 1).bit_length()
