"""Any scatter as the one that simple back ends have: whole rows of a matrix, at a column of indices."""

import functools
from collections.abc import Iterator

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.dims import ScatterDims
from shlo_patterns.core.host import Operation
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import DYNAMIC, shape_of
from shlo_patterns.indexing.scatter.scatter import Scatter
from shlo_patterns.indexing.shared.rows import RowLayout, Rows
from shlo_patterns.target.budget import Budget, Cost, Plan

_ROWS = ScatterDims(
    update_window_dims=[1], inserted_window_dims=[0], scatter_dims_to_operand_dims=[0], index_vector_dim=1
)


def is_row_scatter(op: Operation) -> bool:
    """Whether an op is in the row form already. That has signed indices: back ends misread others."""
    if op.name != "stablehlo.scatter" or ScatterDims.from_op(op) != _ROWS:
        return False
    table, indices, updates = (op.operands[index] for index in (0, len(op.results), len(op.results) + 1))
    whole_rows = shape_of(updates)[1:] == shape_of(table)[1:] != (DYNAMIC,)
    return whole_rows and shape_of(indices)[1:] in ((), (1,)) and not indices.type.element_type.is_unsigned


def plans(scatter: Scatter, budget: Budget) -> Iterator[Plan]:
    access = scatter.access
    cost = Cost(ops=2 + scatter.computation.ops, elements=2 * access.count())
    for layout in RowLayout.of(access), RowLayout.of(access, transpose=False):
        yield Plan(layout.cost + cost, functools.partial(_build, scatter, layout))


def _build(scatter: Scatter, layout: RowLayout, b: Builder) -> list[Tensor]:
    rows = Rows(b, layout, flat=True)
    updates = rows.updates()
    column = rows.numbers().reshape([updates[0].size(0), 1])
    return rows.as_operands(_ROWS.build(b, rows.tables(), column, updates, scatter.computation.combine))
