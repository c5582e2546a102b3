"""Reads each indexing op as an `Access`."""

import dataclasses
from collections.abc import Sequence

from shlo_patterns.analysis.known_values import KnownIndices
from shlo_patterns.core.dimension_numbers import interleave, without
from shlo_patterns.core.dims import GatherDims, ScatterDims
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation
from shlo_patterns.core.types import DYNAMIC, Shape, element_type, shape_of
from shlo_patterns.indexing.access import Access, Bounds, Dim


def gather_access(op: Operation) -> Access:
    """Reads a `gather` or a `dynamic_gather`."""
    numbers, known = GatherDims.from_op(op), KnownIndices()
    operand, indices, *run_time_sizes = op.operands
    operand_shape = shape_of(operand)
    if run_time_sizes:
        found = [known.component(run_time_sizes[0], 0, dim) for dim in range(len(operand_shape))]
        sizes = [DYNAMIC if size is None else int(size) for size in found]
        for dim, (size, room) in enumerate(zip(sizes, operand_shape, strict=True)):
            if found[dim] is not None and (size < 0 or size > room != DYNAMIC):
                raise Decline(f"the slice size {size} does not fit operand dimension {dim}")
    else:
        sizes = list(op.attributes["slice_sizes"])
    windows = without(sizes, [*numbers.collapsed_slice_dims, *numbers.operand_batching_dims])
    shape = interleave(without(shape_of(indices), [numbers.index_vector_dim]), windows, numbers.offset_dims)
    shape = list(_merged(shape, shape_of(op.result)))
    grid = without(range(len(shape)), numbers.offset_dims)
    batch_axes = [grid[dim - (dim > numbers.index_vector_dim)] for dim in numbers.start_indices_batching_dims]
    batching = dict(zip(numbers.operand_batching_dims, batch_axes, strict=True))
    access = Access(
        _dims(operand_shape, shape, grid, numbers.collapsed_slice_dims, batching, numbers.start_index_map),
        tuple(shape),
        tuple(grid),
        "clamp",
        dtypes=(element_type(operand),),
        operands=(operand,),
        indices=(indices,),
        vector_dim=numbers.index_vector_dim,
        slice_sizes=run_time_sizes[0] if run_time_sizes else None,
    )
    return _finished(access, known)


def scatter_access(op: Operation, bounds: Bounds) -> Access:
    numbers, count = ScatterDims.from_op(op), len(op.results)
    values = tuple(op.operands)
    inputs, indices, updates = values[:count], values[count], values[count + 1 :]
    unknown = [DYNAMIC] * len(numbers.update_window_dims)
    shape = interleave(without(shape_of(indices), [numbers.index_vector_dim]), unknown, numbers.update_window_dims)
    shape = list(_merged(shape, *map(shape_of, updates)))
    grid = without(range(len(shape)), numbers.update_window_dims)
    batch_axes = [grid[dim - (dim > numbers.index_vector_dim)] for dim in numbers.scatter_indices_batching_dims]
    batching = dict(zip(numbers.input_batching_dims, batch_axes, strict=True))
    operand_shape = _merged(*map(shape_of, inputs))
    access = Access(
        _dims(operand_shape, shape, grid, numbers.inserted_window_dims, batching, numbers.scatter_dims_to_operand_dims),
        tuple(shape),
        tuple(grid),
        bounds,
        dtypes=tuple(map(element_type, op.results)),
        operands=inputs,
        indices=(indices,),
        vector_dim=numbers.index_vector_dim,
        updates=updates,
    )
    return _finished(access, KnownIndices())


def slice_access(op: Operation) -> Access:
    """Reads a `dynamic_slice` or a `dynamic_update_slice`."""
    operand, *starts = op.operands
    updates = (starts.pop(0),) if op.name == "stablehlo.dynamic_update_slice" else ()
    shape = shape_of(updates[0]) if updates else tuple(op.attributes["slice_sizes"])
    dims = _dims(shape_of(operand), shape, grid=[], collapsed=[], batching={}, index_map=range(len(shape)))
    access = Access(dims, shape, (), "clamp", (element_type(operand),), (operand,), tuple(starts), updates=updates)
    return _finished(access, KnownIndices())


def _dims(
    operand: Shape,
    shape: Sequence[int],
    grid: Sequence[int],
    collapsed: Sequence[int],
    batching: dict[int, int],
    index_map: Sequence[int],
) -> tuple[Dim, ...]:
    windowed = without(range(len(operand)), [*collapsed, *batching])
    window_axes = dict(zip(windowed, without(range(len(shape)), grid), strict=True))
    return tuple(
        Dim(
            size,
            window=shape[window_axes[dim]] if dim in window_axes else 1,
            window_axis=window_axes.get(dim),
            component=index_map.index(dim) if dim in index_map else None,
            batch_axis=batching.get(dim),
        )
        for dim, size in enumerate(operand)
    )


def _merged(*shapes: Sequence[int]) -> Shape:
    """The static sizes that any of several equal shapes has."""
    return tuple(max(sizes) for sizes in zip(*shapes, strict=True))


def _finished(access: Access, known: KnownIndices) -> Access:
    arrays = {}
    for component in range(len(access.indexed)):
        value, position = (access.indices[0], component) if len(access.indices) == 1 else (access.indices[component], 0)
        if (array := known.component(value, access.vector_dim, position)) is not None:
            arrays[component] = array
    return dataclasses.replace(access, known=arrays, relies_on=known.relies_on).simplified()
