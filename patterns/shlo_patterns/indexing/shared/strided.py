"""Lists of row numbers as strided views, which slices, reshapes, reverses and transposes can read and write."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import BOOL, Array
from shlo_patterns.emit.layout import arrange, restore, splice


class Step(NamedTuple):
    length: int
    stride: int


_ONE_ROW = Step(1, 1)


class _Cut(NamedTuple):
    """Takes `step` from an axis of `size` elements, from `start` on."""

    size: int
    start: int
    step: Step


@dataclass(frozen=True)
class View:
    """The rows `offset + sum(position[i] * steps[i].stride)`, in row-major order of the positions."""

    offset: int
    steps: tuple[Step, ...]

    def __len__(self) -> int:
        return math.prod(step.length for step in self.steps)

    @property
    def ops(self) -> int:
        """A bound on the ops of `read`."""
        if len(self.steps) == 1:
            return 1 + any(step.stride <= 0 for step in self.steps)
        return 2 + 4 * len(self.steps)

    @property
    def is_contiguous(self) -> bool:
        return all(step.stride == 1 for step in self.steps)

    def read(self, b: Builder, table: Tensor, axis: int) -> Tensor:
        """The rows, along `axis` of `table`."""
        before, after = table.shape[:axis], table.shape[axis + 1 :]
        *outer, (_, start, (length, stride)) = self._cuts(table.shape[axis])
        for dim, (size, first, step) in enumerate(outer, axis):
            stop = first + step.length * step.stride
            table = b.pad(table.slice(dim, first, stop), 0, dim, high=max(stop - size, 0))
            table = table.reshape([*table.shape[:dim], *step, *after])
        table = table.slice(axis + len(outer), start, start + (length - 1) * stride + 1, stride)
        lengths = [step.length if step.stride else 1 for step in self.steps]
        table = restore(table, self._order(table.rank - len(outer) - 1, axis), [*before, *lengths, *after])
        table = table.reverse(self._reversed(axis)).broadcast([*before, *(step.length for step in self.steps), *after])
        return table.reshape([*before, len(self), *after])

    def write(self, b: Builder, table: Tensor, axis: int, rows: Tensor) -> Tensor:
        """`table` with new values in these rows, none of which may repeat."""
        if self.is_contiguous:
            return splice(b, table, rows, axis, self.offset)
        size = table.shape[axis]
        written = self._spread(b, b.full([len(self)], True, BOOL), 0, size)
        return b.select(written.broadcast(table.shape, [axis]), self._spread(b, rows, axis, size), table)

    def _spread(self, b: Builder, rows: Tensor, axis: int, size: int) -> Tensor:
        """Runs `read` backwards, with zeros for the rows that it skips."""
        before, after = rows.shape[:axis], rows.shape[axis + 1 :]
        cuts = self._cuts(size)
        rows = rows.reshape([*before, *(step.length for step in self.steps), *after]).reverse(self._reversed(axis))
        sizes = [*before, *(cut.step.length for cut in cuts), *after]
        rows = arrange(rows, self._order(len(before + after), axis), sizes)
        *outer, (size, start, (length, stride)) = cuts
        rows = b.pad(rows, 0, axis + len(outer), start, size - start - (length - 1) * stride - 1, stride - 1)
        for dim, (size, start, step) in reversed(list(enumerate(outer, axis))):
            rows = rows.reshape([*rows.shape[:dim], step.length * step.stride, *after]).slice(dim, 0, size - start)
            rows = b.pad(rows, 0, dim, start, size - start - rows.shape[dim])
        return rows

    def _by_stride(self) -> list[int]:
        return sorted(range(len(self.steps)), key=lambda index: -abs(self.steps[index].stride))

    def _order(self, other_axes: int, axis: int) -> list[int]:
        """The axes of a tensor with one for each step, in the order in which they lie in the table."""
        count = len(self.steps)
        return [*range(axis), *(axis + index for index in self._by_stride()), *range(axis + count, other_axes + count)]

    def _reversed(self, axis: int) -> list[int]:
        return [dim for dim, step in enumerate(self.steps, axis) if step.stride < 0]

    def _nest(self) -> list[Step]:
        """The steps that move, made positive, from the longest stride to the shortest."""
        steps = [self.steps[index] for index in self._by_stride()]
        return [Step(length, abs(stride)) for length, stride in steps if stride]

    @property
    def is_nested(self) -> bool:
        """Whether each step skips all that the shorter ones span, so that a reshape can separate them."""
        nest = self._nest()
        return all(step.stride >= _extent(nest[level + 1 :]) for level, step in enumerate(nest))

    def _cuts(self, size: int) -> list[_Cut]:
        nest = self._nest() or [_ONE_ROW]
        first = self.offset + sum((length - 1) * stride for length, stride in self.steps if stride < 0)
        cuts = []
        for level, step in enumerate(nest[:-1]):
            # Cutting at a multiple of the stride follows the table's own dimensions, and needs no padding.
            spare = first % step.stride
            spare *= spare + _extent(nest[level + 1 :]) <= step.stride
            cuts.append(_Cut(size, first - spare, step))
            size, first = step.stride, spare
        return [*cuts, _Cut(size, first, nest[-1])]


def views_of(numbers: Array, *, repeats: bool) -> Iterator[View]:
    """Views that hold a list of row numbers, end to end. One may repeat a row only if `repeats`."""
    inner: tuple[Step, ...] = ()
    while len(numbers) > 1:
        # The longest blocks of one length that are all progressions with one stride become a step.
        gaps = np.diff(numbers)
        length = int(np.gcd.reduce(np.flatnonzero(gaps != gaps[0]) + 1, initial=len(numbers)))
        if length == 1:
            break
        inner, numbers = (Step(length, int(gaps[0])), *inner), numbers[::length]
    gaps = np.diff(numbers)
    ends = np.append(np.flatnonzero(np.diff(gaps)) + 1, len(gaps))
    first = 0
    while first < len(numbers):
        last = int(ends[np.searchsorted(ends, first, "right")]) if first < len(gaps) else first
        run = (Step(last - first + 1, int(gaps[first])),) if last > first else ()
        yield from _without_overlap(View(int(numbers[first]), run + inner), repeats)
        first = last + 1


def _without_overlap(view: View, repeats: bool) -> Iterator[View]:
    if view.is_nested and (repeats or all(step.stride for step in view.steps)):
        return iter([View(view.offset, view.steps or (_ONE_ROW,))])
    (length, stride), *inner = view.steps
    parts = (View(view.offset + position * stride, tuple(inner)) for position in range(length))
    return itertools.chain.from_iterable(_without_overlap(part, repeats) for part in parts)


def _extent(steps: Sequence[Step]) -> int:
    return 1 + sum((length - 1) * stride for length, stride in steps)
