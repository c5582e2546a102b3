"""A gather as comparisons, selects and matrix products, with no indexing op at all."""

import functools
from collections.abc import Iterator

from shlo_patterns.analysis.indexing.access import Access
from shlo_patterns.analysis.indexing.cost import Budget, Plan
from shlo_patterns.analysis.indexing.layout import join
from shlo_patterns.analysis.indexing.onehot import group_sizes, pick, pick_cost
from shlo_patterns.analysis.indexing.rows import RowLayout, Rows
from shlo_patterns.analysis.indexing.tiles import ALL, Tiling, extents_of, part, tiling
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.tensor import Tensor


def plans(access: Access, budget: Budget) -> Iterator[Plan]:
    layout = RowLayout.of(access)
    for group in [None, *group_sizes(extents_of(layout), static=access.is_static)]:
        tiles = tiling(layout, functools.partial(pick_cost, dtype=access.dtypes[0], group=group), budget)
        yield Plan(tiles.cost, functools.partial(_build, layout, tiles, group))


def _build(layout: RowLayout, tiles: Tiling, group: int | None, b: Builder) -> list[Tensor]:
    rows = Rows(b, layout)
    [table], numbers = rows.tables(), rows.numbers()

    def read(batches: slice, columns: slice) -> Tensor:
        tile = part(table, batches, ALL, columns)
        return join(b, [pick(b, tile, part(numbers, batches, span), group) for span in tiles.spans("positions")], 1)

    strips = [join(b, [read(batches, span) for span in tiles.spans("width")], 2) for batches in tiles.spans("batches")]
    return [rows.as_data(join(b, strips, 0))]
