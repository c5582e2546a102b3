"""Splits the bit patterns of elements into integers small enough to pass through a sum or a product exactly."""

import functools
import operator
from collections.abc import Callable

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import F32, I32, DType, integer_type


def word_count(dtype: DType, bits: int) -> int:
    """How many integers of `bits` bits `through_words` makes of one element."""
    return -(-_stored_as(dtype.real).bits // bits) * (1 + dtype.is_complex)


def through_words(b: Builder, tensor: Tensor, bits: int, move: Callable[[Tensor], Tensor]) -> Tensor:
    """Applies `move` to integers that each hold at most `bits` bits of the elements, and joins its results."""
    dtype = tensor.dtype
    if dtype.is_complex:
        parts = [b.elementwise(part, tensor, dtype=dtype.real) for part in ("real", "imag")]
        return b.elementwise("complex", *(through_words(b, part, bits, move) for part in parts), dtype=dtype)
    stored = _stored_as(dtype)
    integers = integer_type(stored.bits) if stored.is_float else stored
    word = tensor.astype(stored).bitcast(integers)
    word = word.astype(I32) if stored.bits < 32 else word.bitcast(integer_type(stored.bits))
    if stored.bits <= bits:
        word = move(word)
    else:
        shifts = range(0, stored.bits, bits)
        pieces = [move(bit_field(b, word, shift, bits)) for shift in shifts]
        word = functools.reduce(operator.or_, map(shifted_left, pieces, shifts))
    return (word.astype(integers) if stored.bits < 32 else word).bitcast(stored).astype(dtype)


def bit_field(b: Builder, word: Tensor, shift: int, bits: int) -> Tensor:
    """`bits` bits from `shift` up, as a number that is not negative."""
    field = b.shift_right(word, shift) if shift else word
    return field if shift + bits >= word.dtype.bits else field & (1 << bits) - 1


def shifted_left(word: Tensor, shift: int) -> Tensor:
    return word << shift if shift else word


def _stored_as(dtype: DType) -> DType:
    # Back ends cannot bitcast a float of less than a byte, and f32 holds each of its values.
    return F32 if dtype.is_float and dtype.bits < 8 else dtype
