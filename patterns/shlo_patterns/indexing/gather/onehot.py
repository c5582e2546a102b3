"""A gather as comparisons, selects and matrix products, with no indexing op at all."""

import functools
from collections.abc import Iterator

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.emit.layout import join
from shlo_patterns.indexing.access import Access
from shlo_patterns.indexing.shared.onehot import group_sizes, pick, pick_cost
from shlo_patterns.indexing.shared.rows import RowLayout, Rows
from shlo_patterns.indexing.shared.tiles import ALL, Tiles, Tiling, extents_of, tiling
from shlo_patterns.legalize.plans import Plan
from shlo_patterns.target.budget import Budget


def plans(access: Access, budget: Budget) -> Iterator[Plan]:
    layout = RowLayout.of(access)
    for group in [None, *group_sizes(extents_of(layout), static=access.is_static)]:
        split = tiling(layout, functools.partial(pick_cost, dtype=access.dtypes[0], group=group), budget)
        yield Plan(split.cost, functools.partial(_build, layout, split, group))


def _build(layout: RowLayout, split: Tiling, group: int | None, b: Builder) -> list[Tensor]:
    rows = Rows(b, layout)
    [table], numbers = rows.tables(), rows.numbers()
    tiles = Tiles(b)

    def read(batches: slice, columns: slice) -> Tensor:
        parts = []
        for span in split.spans("positions"):
            parts.append(pick(b, tiles.cut(table, batches, ALL, columns), tiles.cut(numbers, batches, span), group))
            tiles.finish(parts[-1:])
        return join(b, parts, 1)

    strips = [join(b, [read(batches, span) for span in split.spans("width")], 2) for batches in split.spans("batches")]
    return [rows.as_data(join(b, strips, 0))]
