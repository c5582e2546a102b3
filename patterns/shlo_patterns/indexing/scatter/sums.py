"""Adds updates to the rows of a table with one-hot matrix products."""

import functools
import math
import operator

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import F32, I32, DType, integer_type
from shlo_patterns.emit.bits import bit_field, digits_of, from_digits, has_bit_ops, shifted_left, through_parts
from shlo_patterns.indexing.shared.onehot import Extents, Matching, OneHot, accumulator, product_cost
from shlo_patterns.indexing.shared.picking import is_negative_zero
from shlo_patterns.target.budget import Cost

_F32_DIGITS = 24
_INFINITE = 2.0**64
"""A weight that no count of finite updates reaches."""


def can_sum(dtype: DType, positions: int, matching: Matching) -> bool:
    """Integers are summed in f32, in pieces so small that no sum rounds. Narrow ones need shifts to wrap."""
    if not dtype.is_integer:
        return matching.multiplies(dtype)
    return _piece_bits(positions, matching) >= 1 and dtype.bits >= (8 if _has_shifts(matching, dtype) else 32)


def sum_cost(extents: Extents, dtype: DType, matching: Matching) -> Cost:
    table, group = extents.batches * extents.height * extents.width, matching.group or 1
    if dtype.is_integer:
        planes = -(-dtype.bits // max(_piece_bits(extents.positions, matching), 1))
        return Cost(6 + 9 * planes, elements=table * planes) + product_cost(extents, group, planes)
    cost = Cost(50, elements=4 * table) + product_cost(extents, group, 3, accumulator(dtype).bits // 8)
    return cost * (1 + dtype.is_complex)


def add_rows(b: Builder, table: Tensor, numbers: Tensor, rows: Tensor, matching: Matching) -> Tensor:
    """`table[b, numbers[b, m], :] += rows[b, m, :]`, where the sum may be grouped in any way."""
    dtype = table.dtype
    onehot = OneHot(b, numbers, table.size(1), matching, accumulator(dtype))
    if not dtype.is_integer:
        return through_parts(
            b, functools.partial(_add_floats, b, onehot, has_bit_ops(matching.target, F32)), table, rows
        )
    bits = _piece_bits(rows.shape[1], matching)
    if _has_shifts(matching, dtype):
        return table + _sums_of_bit_fields(b, onehot, rows, bits)
    sums = [onehot.sum(digit.astype(F32)).astype(dtype) for digit in digits_of(b, rows, bits, dtype.bits)]
    return table + from_digits(sums, bits)


def _sums_of_bit_fields(b: Builder, onehot: OneHot, rows: Tensor, bits: int) -> Tensor:
    dtype = rows.dtype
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


def _add_floats(b: Builder, onehot: OneHot, reads_bits: bool, table: Tensor, rows: Tensor) -> Tensor:
    # The product multiplies every update by 0 or 1, so infinities and NaN are counted apart. A NaN is both infinities.
    rows = rows.astype(accumulator(rows.dtype))
    finite = onehot.sum(b.select(abs(rows) < math.inf, rows, 0))
    falls = onehot.sum((~(rows > -math.inf)).astype(rows.dtype)) > 0
    # Only -0 changes no number. The same count shows which elements have any other update, and which rise.
    changes = ~(_has_bits_of_negative_zero if reads_bits else is_negative_zero)(b, rows)
    weights = onehot.sum(b.select(rows < math.inf, changes.astype(rows.dtype), _INFINITE))
    rises = weights >= _INFINITE
    finite = b.select(b.equal(finite, 0), 0, finite)
    total = b.select(
        rises, b.select(falls, math.nan, b.full_like(finite, math.inf)), b.select(falls, -math.inf, finite)
    )
    return b.select(weights > 0, (table.astype(rows.dtype) + total).astype(table.dtype), table)


def _has_bits_of_negative_zero(b: Builder, tensor: Tensor) -> Tensor:
    # An f64 zero keeps its sign as an f32, which needs no 64-bit integer.
    return b.equal(tensor, 0) & b.equal(tensor.astype(F32).bitcast(I32), I32.limits[0])


def _has_shifts(matching: Matching, dtype: DType) -> bool:
    wraps = dtype.bits >= 32 or not matching.target.lacks("shift_right_arithmetic", I32)
    return wraps and has_bit_ops(matching.target, dtype)


def _piece_bits(positions: int, matching: Matching) -> int:
    return min(_F32_DIGITS - (positions - 1).bit_length(), matching.piece_bits)
