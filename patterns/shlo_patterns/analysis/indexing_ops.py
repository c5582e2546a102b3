"""`IndexingOp`: a gather or a scatter, read under one set of names.

Its *data* is a gather's result or a scatter's updates. The data has *axes* and the operand has *dimensions*.
"""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from shlo_patterns.core.dimension_numbers import interleave, without
from shlo_patterns.core.dims import GatherDims, ScatterDims
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.types import DYNAMIC, Shape, shape_of

Dims = TypeVar("Dims", GatherDims, ScatterDims)


class Numbers(NamedTuple):
    """The fields of `GatherDims` and of `ScatterDims`, which correspond one to one."""

    window_axes: Sequence[int]
    collapsed: Sequence[int]
    index_map: Sequence[int]
    batching_dims: Sequence[int]
    index_batching_dims: Sequence[int]
    vector_dim: int

    def as_dims(self, kind: type[Dims]) -> Dims:
        fields: dict[str, Any] = {field.name: x for field, x in zip(dataclasses.fields(kind), self, strict=True)}
        return kind(**fields)


@dataclass(frozen=True)
class IndexingOp:
    op: Operation
    numbers: Numbers
    operands: tuple[Value, ...]
    indices: Value
    updates: tuple[Value, ...] = ()

    @classmethod
    def of(cls, op: Operation) -> "IndexingOp":
        values, count = tuple(op.operands), len(op.results)
        if op.name == "stablehlo.scatter":
            numbers = Numbers(*vars(ScatterDims.from_op(op)).values())
            return cls(op, numbers, values[:count], values[count], values[count + 1 :])
        if op.name not in ("stablehlo.gather", "stablehlo.dynamic_gather"):
            raise Decline(f"{op.name} has no dimension numbers that we can read")
        return cls(op, Numbers(*vars(GatherDims.from_op(op)).values()), values[:1], values[1])

    @functools.cached_property
    def operand_shape(self) -> Shape:
        return merged_shape(*map(shape_of, self.operands))

    @functools.cached_property
    def data_shape(self) -> Shape:
        attributes = self.op.attributes
        sizes = list(attributes["slice_sizes"]) if "slice_sizes" in attributes else [DYNAMIC] * len(self.operand_shape)
        return merged_shape(self.data_shape_for(sizes), *map(shape_of, self.updates or self.op.results))

    def data_shape_for(self, windows: Sequence[int]) -> list[int]:
        """The shape that the data has for a window size in each dimension."""
        grid = without(shape_of(self.indices), [self.numbers.vector_dim])
        return interleave(grid, [windows[dim] for dim in self.window_axes], self.numbers.window_axes)

    @property
    def is_empty(self) -> bool:
        return 0 in self.data_shape + self.operand_shape

    @property
    def has_implicit_vector(self) -> bool:
        return self.numbers.vector_dim == len(shape_of(self.indices))

    @property
    def grid(self) -> list[int]:
        """The axes that run over the index vectors."""
        return without(range(len(self.data_shape)), self.numbers.window_axes)

    @functools.cached_property
    def window_axes(self) -> dict[int, int]:
        """The axis of each dimension that is neither collapsed nor batched."""
        windowed = without(range(len(self.operand_shape)), [*self.numbers.collapsed, *self.numbers.batching_dims])
        return dict(zip(windowed, self.numbers.window_axes, strict=True))

    @property
    def batch_axes(self) -> dict[int, int]:
        """The axis of each batching dimension."""
        *_, batching_dims, paired, vector_dim = self.numbers
        return {dim: self.grid[at - (at > vector_dim)] for dim, at in zip(batching_dims, paired, strict=True)}

    def window(self, dim: int) -> int:
        return self.data_shape[self.window_axes[dim]] if dim in self.window_axes else 1

    @property
    def axes_in_operand_order(self) -> list[int]:
        """The axes as NumPy's `take` orders them: the index vectors stand where the first indexed dimension does."""
        axis_of = self.window_axes | self.batch_axes
        first = min(self.numbers.index_map, default=0)
        before, after = ([axis_of[dim] for dim in sorted(axis_of) if (dim < first) == side] for side in (True, False))
        return [*before, *(axis for axis in self.grid if axis not in axis_of.values()), *after]


def merged_shape(*shapes: Sequence[int]) -> Shape:
    """The static sizes that any of several equal shapes has."""
    return tuple(max(sizes) for sizes in zip(*shapes, strict=True))
