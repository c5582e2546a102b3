"""A scatter as a sequence of steps that each read, update and write back one block of the operands."""

import functools
import math
import operator
from collections.abc import Sequence

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.tensor import Tensor, product
from shlo_patterns.core.types import DYNAMIC, I32
from shlo_patterns.emit.layout import arrange, resized
from shlo_patterns.indexing.scatter.scatter import Scatter
from shlo_patterns.indexing.shared.coordinates import Coordinates, all_inside, coordinate_ops, index_type
from shlo_patterns.target.budget import Cost


class StepLayout:
    """Which axes of the updates are stepped through, and the block that the others span."""

    def __init__(self, scatter: Scatter) -> None:
        scatter.computation.require_pure()
        self.scatter, access = scatter, scatter.access
        self.axes = sorted([*access.grid, *self._stepped_window_axes()])
        self.block = [1 if dim.window_axis in self.axes else dim.window for dim in access.dims]
        overhanging = access.indexed if access.bounds == "drop-elements" else []
        self.margins = [size - 1 if index in overhanging else 0 for index, size in enumerate(self.block)]
        """How far a block can hang over an edge of the operand with some of it still inside."""
        self.padded = [size + 2 * margin for size, margin in zip(self.block, self.margins, strict=True)]
        self.count = access.count(self.axes)
        if self.count * self.padded[0] > I32.limits[1]:
            raise Decline(f"an i32 cannot count {self.count} steps")

    @property
    def setup_cost(self) -> Cost:
        access, shifted = self.scatter.access, sum(map(bool, self.margins))
        ops = (8 + shifted * (16 + 2 * len(access.operands))) * (1 if access.is_static else 4)
        elements = self.count * math.prod(self.padded)
        scratch = elements * sum(-(-dtype.bits // 8) for dtype in access.dtypes) * bool(shifted)
        return Cost(coordinate_ops(access) + ops, scratch, elements=4 * elements * len(access.operands))

    @property
    def step_ops(self) -> int:
        access = self.scatter.access
        vectors = sum(not dim.is_fixed or dim.window_axis in self.axes for dim in access.dims)
        vectors += sum(map(bool, self.margins)) + (any(self.margins) and not self.margins[0])
        return 2 * vectors + 1 + 4 * len(access.operands) + self.scatter.computation.ops

    def _stepped_window_axes(self) -> list[int]:
        access, computation = self.scatter.access, self.scatter.computation
        batch_axes = [dim.batch_axis for dim in access.dims]
        last = max((axis for axis in access.grid if access.shape[axis] != 1 and axis not in batch_axes), default=0)
        return [
            dim.window_axis
            for dim in access.dims
            if dim.window_axis is not None and dim.window != 1
            if dim.window == DYNAMIC
            or computation.not_lanewise
            # Where windows overlap, a window axis before one of the grid decides which update comes first.
            or (dim.component is not None and dim.window_axis < last and not computation.ignores_order)
        ]


class WindowUpdates:
    """The starts, masks and updates of all steps, concatenated along dimension 0, so that a step only slices them."""

    def __init__(self, b: Builder, layout: StepLayout) -> None:
        self._b, self._layout = b, layout
        access = layout.scatter.access
        at = Coordinates(b, access, layout.axes, index_type(access))
        self.count = at.count(layout.axes)
        moving = [i for i, dim in enumerate(access.dims) if not dim.is_fixed or dim.window_axis in layout.axes]
        placements = {index: at.place(index) for index in moving}
        self._starts = {index: at.flatten(placement.start, [self.count]) for index, placement in placements.items()}
        shifts = {
            i: at.flatten(p.shift, [self.count]).astype(I32) for i, p in placements.items() if p.shift is not None
        }
        inside = all_inside(placements.values())
        self._mask = self._mask_of(None if inside is None else at.flatten(inside, [self.count]), shifts)
        block_axes = [dim.window_axis for dim in access.dims if dim.window_axis is not None]
        order = [*layout.axes, *(axis for axis in block_axes if axis not in layout.axes)]
        blocks = [arrange(update, order, [self.count, *layout.block]) for update in access.update_tensors(b)]
        self._updates = [self._end_to_end(self._with_margins(update)) for update in blocks]
        # A dynamic_update_slice moves a block back into range, so the updates are moved the other way within it.
        self._sources = {index: layout.margins[index] - shift for index, shift in shifts.items()}
        if shifts:
            firsts = b.iota([self.count], 0, I32) * layout.padded[0]
            self._sources[0] = firsts + self._sources[0] if 0 in shifts else firsts

    def apply(self, step: int | Tensor, *operands: Tensor) -> list[Tensor]:
        b, layout = self._b, self._layout
        dims, block = layout.scatter.access.dims, layout.block
        corner = [self._at(self._starts[i], step) if i in self._starts else dim.offset for i, dim in enumerate(dims)]
        if self._sources:
            source = [self._at(self._sources[i], step) if i in self._sources else 0 for i in range(len(dims))]
            news = [b.dynamic_slice(updates, source, block) for updates in self._updates]
        else:
            news = [self._block_at(updates, step) for updates in self._updates]
        olds = [b.dynamic_slice(operand, corner, block) for operand in operands]
        where = None if self._mask is None else self._block_at(self._mask, step)
        results = layout.scatter.computation.apply(b, olds, news, where)
        return [b.dynamic_update_slice(*pair, corner) for pair in zip(operands, results, strict=True)]

    def _mask_of(self, inside: Tensor | None, shifts: dict[int, Tensor]) -> Tensor | None:
        """Which elements of each block, where it is written, have an update."""
        sizes = [self.count, *self._layout.block]
        tests = [] if inside is None else [inside.broadcast(sizes, [0])]
        for index, shift in shifts.items():
            position = self._b.iota(sizes, index + 1, I32) - shift.broadcast(sizes, [0])
            tests += [position >= 0, position < self._layout.block[index]]
        return self._end_to_end(functools.reduce(operator.and_, tests)) if tests else None

    def _with_margins(self, blocks: Tensor) -> Tensor:
        for dim, margin in enumerate(self._layout.margins, 1):
            blocks = self._b.pad(blocks, 0, dim, margin, margin)
        return blocks

    def _end_to_end(self, blocks: Tensor) -> Tensor:
        return resized(blocks, [product([self.count, blocks.shape[1]]), *blocks.shape[2:]])

    def _at(self, vector: Tensor, step: int | Tensor) -> Tensor:
        return vector[step] if isinstance(step, int) else self._b.dynamic_slice(vector, [step], [1]).reshape([])

    def _block_at(self, blocks: Tensor, step: int | Tensor) -> Tensor:
        block: Sequence[int] = self._layout.block
        if isinstance(step, int):
            return blocks.slice(0, step * block[0], (step + 1) * block[0])
        return self._b.dynamic_slice(blocks, [step * block[0] if block[0] > 1 else step, *[0] * len(block[1:])], block)
