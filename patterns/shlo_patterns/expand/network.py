"""Batcher's bitonic sorting network, as reshapes, slices, selects and concatenations."""

import functools
from collections.abc import Callable, Mapping
from typing import TypeAlias

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.host import Value
from shlo_patterns.core.tensor import Size, Tensor, product
from shlo_patterns.core.types import I32
from shlo_patterns.emit.dynamic import trimmed
from shlo_patterns.emit.layout import arrange, resized, restore, window_of

Records: TypeAlias = Mapping[Value, Tensor]
"""Tensors of one shape whose elements move together, each under the value that it started as."""
Precedes: TypeAlias = Callable[[Records, Records], Tensor]

_POSITION = object()


def stages(length: int, count: int) -> int:
    """How many times `first_in_order` compares: O(log² length), or O(log length · log count)."""
    levels, kept_levels = (length - 1).bit_length(), (count - 1).bit_length()
    return sum(min(level, kept_levels + 1) for level in range(1, levels + 1))


def first_in_order(
    b: Builder, tensors: list[Tensor], dim: int, count: int, precedes: Precedes, *, from_end: bool = False
) -> tuple[Records, Tensor]:
    """The first `count` elements along `dim` after a stable sort, or the last, and the i32 positions they came from."""
    length, sizes = tensors[0].shape[dim], tensors[0].sizes()
    padded, order = 1 << (length - 1).bit_length(), [dim, *(axis for axis in range(len(sizes)) if axis != dim)]
    rows = product([sizes[axis] for axis in order[1:]])
    distinct = {x.value: x for x in tensors}
    # The padding is 1, since a comparator may divide by it.
    records = {key: b.pad(arrange(x, order, [length, rows]), 1, 0, high=padded - length) for key, x in distinct.items()}
    records[_POSITION] = b.iota([padded, rows], 0, I32)

    def are_inverted(x: Records, y: Records) -> Tensor:
        """A network is not stable, so positions break ties. They also show the padding, which goes last."""
        p, q = x[_POSITION], y[_POSITION]
        y_was_first = q < p
        if from_end:
            inverted = precedes(x, y) | ((q > p) & ~precedes(y, x))
        else:
            inverted = precedes(y, x) | (y_was_first & ~precedes(x, y))
        if padded == length:
            return inverted
        return ((p >= length) & y_was_first) | ((q < length) & inverted)

    firsts = _merge_runs(b, records, rows, count, are_inverted)
    firsts = _each(firsts, lambda x: trimmed(b, x, 0, 0, x.shape[0] - count).reverse([0] if from_end else []))
    firsts = _each(firsts, lambda x: restore(x, order, [*sizes[:dim], count, *sizes[dim + 1 :]]))
    return firsts, firsts[_POSITION]


def _merge_runs(b: Builder, records: Records, rows: Size, count: int, are_inverted: Precedes) -> Records:
    """Each column is a sorted run. The left half of them is merged with the right, until one is left for each row.

    A width counts the columns of one row, so it is static even if the number of rows is not.
    """

    @functools.cache
    def columns(width: int) -> Size:
        return product([width, rows])

    def halves(records: Records, width: int) -> list[Records]:
        sizes = [records[_POSITION].shape[0], middle := columns(width // 2)]
        return [{key: window_of(b, x, [0, start], sizes) for key, x in records.items()} for start in (0, middle)]

    def exchange(x: Records, y: Records, dim: int | None) -> Records:
        """The earlier of each pair, followed along `dim` by the later."""
        swap = are_inverted(x, y)
        earlier = {key: b.select(swap, y[key], x[key]) for key in x}
        if dim is None:
            return earlier
        return {key: b.concatenate([earlier[key], b.select(swap, x[key], y[key])], dim) for key in x}

    def reshaped(records: Records, height: int, width: int) -> Records:
        return _each(records, lambda x: resized(x, [height, columns(width)]))

    length, runs = 1, records[_POSITION].shape[0]
    records = reshaped(records, length, runs)
    while runs > 1:
        # Exchanging one run with the reverse of another leaves two bitonic runs, the first wholly before the second.
        # Once a run holds `count` elements, the second is never needed.
        left, right = halves(records, runs)
        records = exchange(left, _each(right, lambda x: x.reverse([0])), 0 if length < count else None)
        runs, height = runs // 2, records[_POSITION].shape[0]
        # A bitonic run is sorted by exchanging its halves, then the halves of those, and so on.
        for level in reversed(range(1, length.bit_length())):
            left, right = halves(reshaped(records, height >> level, runs << level), runs << level)
            records = exchange(left, right, 1)
        records, length = reshaped(records, height, runs), height
    return records


def _each(records: Records, move: Callable[[Tensor], Tensor]) -> Records:
    return {key: move(x) for key, x in records.items()}
