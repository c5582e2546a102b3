"""Reads and sums rows by comparing their numbers with an iota.

A row number is split into a group and a place in the group. A one-hot matrix product finds the group, and a
select finds the place. Groups of about sqrt(height / width) rows make both parts small; with one group
there is no product at all.
"""

import math
from dataclasses import dataclass

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.tensor import Scalar, Size, Tensor
from shlo_patterns.core.types import F32, DType
from shlo_patterns.emit.bits import through_words, word_count
from shlo_patterns.target.budget import Cost

_WORD_BITS = 64
_PIECE_BITS = 16
"""An f32 holds 24 bits, so it holds such a piece of an element exactly."""


@dataclass(frozen=True)
class Extents:
    """The estimated sizes of a table [batches, height, width] and of its row numbers [batches, positions]."""

    batches: int
    positions: int
    height: int
    width: int

    @property
    def pairs(self) -> int:
        return self.batches * self.positions * self.height


def group_sizes(extents: Extents, *, static: bool) -> list[int]:
    """The sizes of group that are worth pricing for a matrix product."""
    balanced = 1 << round(math.log2(extents.height / extents.width) / 2) if extents.height > extents.width else 1
    return [1, balanced] if static and balanced > 1 else [1]


def product_cost(extents: Extents, group: int, planes: int, item: int = 4) -> Cost:
    """The cost of building a `OneHot` and applying it to `planes` tensors whose elements have `item` bytes."""
    rows = extents.batches * extents.positions
    matrix = rows * -(-extents.height // group)
    grouped = rows * group * extents.width * planes
    table = extents.batches * (extents.height + group) * extents.width * planes
    return Cost(
        ops=12 + planes * (2 if group == 1 else 12),
        scratch=item * (matrix + 2 * grouped + table),
        elements=matrix * (1 + planes) + 3 * grouped + 2 * table,
        products=extents.pairs * extents.width * planes * item // 4,
    )


def pick_cost(extents: Extents, dtype: DType, group: int | None) -> Cost:
    if group is None:
        words = word_count(dtype, _WORD_BITS)
        selected = extents.pairs * extents.width * words
        return Cost(
            ops=20 * words, scratch=extents.pairs + max(dtype.real.bits // 8, 4) * selected, elements=2 * selected
        )
    pieces = word_count(dtype, _PIECE_BITS)
    return Cost(ops=4 + 8 * pieces) + product_cost(extents, group, pieces)


def pick(b: Builder, table: Tensor, numbers: Tensor, group: int | None) -> Tensor:
    """`table[b, numbers[b, m], :]`, bit for bit; zero bits for a number out of range. `group` None is one group.

    It sums integers that hold the bits, with one term that is not zero, so nothing rounds, no NaN or
    infinity leaks from another row, and -0 and subnormals survive.
    """
    if group is not None:
        onehot = OneHot(b, numbers, table.size(1), group, F32)
        return through_words(b, table, _PIECE_BITS, lambda piece: onehot.read(piece.astype(F32)).astype(piece.dtype))
    hits = hits_of(b, numbers, table.size(1))

    def select(word: Tensor) -> Tensor:
        return b.reduce(where_hit(b, hits, word, [0, 2, 3], 0), "add", 0, [2])

    return through_words(b, table, _WORD_BITS, select)


def hits_of(b: Builder, numbers: Tensor, height: Size) -> Tensor:
    """`numbers[b, m] == r`, as [batches, positions, height]."""
    sizes = [*numbers.sizes(), height]
    return b.equal(numbers.broadcast(sizes, [0, 1]), b.iota(sizes, 2, numbers.dtype))


def where_hit(b: Builder, hits: Tensor, rows: Tensor, dims: list[int], otherwise: Scalar) -> Tensor:
    """[batches, positions, height, width]: `rows`, which run along `dims`, where `hits` is true."""
    sizes = [*hits.sizes(), rows.size(-1)]
    return b.select(hits.broadcast(sizes, [0, 1, 2]), rows.broadcast(sizes, dims), otherwise)


class OneHot:
    """The linear map from a table to some of its rows. `group` is a power of two."""

    def __init__(self, b: Builder, numbers: Tensor, height: Size, group: int, dtype: DType) -> None:
        self._b, self._height, self._group = b, height, group
        if group == 1:
            self._matrix = hits_of(b, numbers, height).astype(dtype)
            return
        assert isinstance(height, int)
        self._matrix = hits_of(b, b.shift_right(numbers, group.bit_length() - 1), -(-height // group)).astype(dtype)
        self._places = hits_of(b, numbers & group - 1, group)

    def read(self, table: Tensor) -> Tensor:
        """The rows of a finite table, as [batches, positions, width]."""
        b = self._b
        if self._group == 1:
            return b.dot_general(self._matrix, table, ([2], [1]), ([0], [0]))
        (batches, height, width), (_, positions, groups) = table.shape, self._matrix.shape
        table = b.pad(table, 0, 1, high=groups * self._group - height).reshape([batches, groups, self._group * width])
        rows = b.dot_general(self._matrix, table, ([2], [1]), ([0], [0]))
        rows = rows.reshape([batches, positions, self._group, width])
        return b.reduce(where_hit(b, self._places, rows, [0, 1, 2, 3], 0), "add", 0, [2])

    def sum(self, rows: Tensor) -> Tensor:
        """The transpose of `read`: for each row of the table, the sum of the finite `rows` that have its number."""
        b = self._b
        if self._group == 1:
            return b.dot_general(self._matrix, rows, ([1], [1]), ([0], [0]))
        assert isinstance(self._height, int)
        batches, positions, width = rows.shape
        placed = where_hit(b, self._places, rows, [0, 1, 3], 0).reshape([batches, positions, self._group * width])
        sums = b.dot_general(self._matrix, placed, ([1], [1]), ([0], [0]))
        return sums.reshape([batches, sums.shape[1] * self._group, width]).slice(1, 0, self._height)
