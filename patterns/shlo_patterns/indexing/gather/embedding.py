"""Any gather as an embedding lookup: whole rows of a matrix, at indices of shape [a, b]."""

import functools
from collections.abc import Iterator

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.dims import GatherDims
from shlo_patterns.core.host import Operation
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import shape_of
from shlo_patterns.indexing.access import Access
from shlo_patterns.indexing.shared.rows import RowLayout, Rows
from shlo_patterns.target.budget import Budget, Cost, Plan

_LOOKUP = GatherDims(offset_dims=[2], collapsed_slice_dims=[0], start_index_map=[0], index_vector_dim=2)


def is_lookup(op: Operation) -> bool:
    """Whether an op is in the embedding form already. That has signed indices: back ends misread others."""
    if op.name != "stablehlo.gather" or GatherDims.from_op(op) != _LOOKUP:
        return False
    table, indices = op.operands
    whole_rows = list(op.attributes["slice_sizes"]) == [1, shape_of(table)[1]]
    return whole_rows and shape_of(indices)[2:] in ((), (1,)) and not indices.type.element_type.is_unsigned


def plans(access: Access, budget: Budget) -> Iterator[Plan]:
    for layout in RowLayout.of(access), RowLayout.of(access, transpose=False):
        yield Plan(layout.cost + Cost(elements=access.count()), functools.partial(_build, layout))


def _build(layout: RowLayout, b: Builder) -> list[Tensor]:
    rows = Rows(b, layout, flat=True)
    [table] = rows.tables()
    return [rows.as_data(_LOOKUP.build(b, table, rows.numbers(), [1, layout.width]))]
