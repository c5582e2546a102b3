"""Takes elements of any type apart into small integers, which sums and products move without harm."""

import functools
import operator
from collections.abc import Callable

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import F32, I32, DType, integer_type

WORD_BITS = 32


def word_count(dtype: DType, bits: int) -> int:
    """How many integers of `bits` bits `through_words` makes of one element."""
    return -(-_stored_as(dtype).bits // bits)


def through_words(b: Builder, tensor: Tensor, bits: int, move: Callable[[Tensor], Tensor]) -> Tensor:
    """Applies `move` to i32 tensors that each hold `bits` bits of the elements, and puts the elements back together.

    The tensors that `move` gets may have a longer last dimension, which it must keep.
    """
    dtype = tensor.dtype
    if dtype.is_complex:
        parts = [b.elementwise(part, tensor, dtype=dtype.real) for part in ("real", "imag")]
        return b.elementwise("complex", *(through_words(b, part, bits, move) for part in parts), dtype=dtype)
    if dtype.bits == 64:
        # Pairs of i32, so that an f64 needs no 64-bit integers.
        *outer, last = tensor.sizes()
        moved = through_words(b, tensor.bitcast(I32).reshape([*outer, last * 2]), bits, move)
        return moved.reshape([*moved.sizes()[:-1], last, 2]).bitcast(dtype)
    stored = _stored_as(dtype)
    integers = integer_type(stored.bits) if stored.is_float else stored
    word = tensor.astype(stored).bitcast(integers)
    word = word.bitcast(I32) if stored.bits == WORD_BITS else word.astype(I32)
    if stored.bits <= bits:
        word = move(word)
    else:
        shifts = range(0, stored.bits, bits)
        pieces = [move(bit_field(b, word, shift, bits)) for shift in shifts]
        word = functools.reduce(operator.or_, map(shifted_left, pieces, shifts))
    word = word.bitcast(integers) if stored.bits == WORD_BITS else word.astype(integers)
    return word.bitcast(stored).astype(dtype)


def bit_field(b: Builder, word: Tensor, shift: int, bits: int) -> Tensor:
    """`bits` bits from `shift` up, as a number that is not negative."""
    field = b.shift_right(word, shift) if shift else word
    return field if shift + bits >= word.dtype.bits else field & (1 << bits) - 1


def shifted_left(word: Tensor, shift: int) -> Tensor:
    return word << shift if shift else word


def _stored_as(dtype: DType) -> DType:
    # Back ends cannot bitcast a float of less than a byte, and f32 holds each of its values.
    return F32 if dtype.is_float and dtype.bits < 8 else dtype
