"""Does the writes of all steps at computed addresses, with one scatter for each write of a step."""

import dataclasses
import itertools
import math
from collections.abc import Sequence

from shlo_patterns.analysis.loops.graph import Kind
from shlo_patterns.analysis.loops.scatters import ASSIGN, Scatter
from shlo_patterns.core.dims import GatherDims
from shlo_patterns.core.identities import identity_of
from shlo_patterns.core.tensor import Scalar, Tensor
from shlo_patterns.core.types import I32, I64
from shlo_patterns.scan.batching.values import BatchedValues


def with_scatters(values: BatchedValues, array: Tensor, scatters: Sequence[Scatter]) -> Tensor:
    if scatters and scatters[0].kind == ASSIGN:
        return _assigned(values, array, scatters)
    for scatter in scatters:
        nothing = identity_of(scatter.kind, array.dtype)
        array = _scattered(values, array, scatter, values.full(scatter.updates), scatter.kind, nothing)
    return array


def _assigned(values: BatchedValues, array: Tensor, scatters: Sequence[Scatter]) -> Tensor:
    """The last writer wins. A scatter applies its updates in any order, so number them and scatter the maximum."""
    b, sizes = values.b, [scatter.updates.size for scatter in scatters]
    shape = [values.count, sum(sizes)]
    if not (total := math.prod(shape)):
        return array
    numbers = b.iota([total], 0, I32 if total <= I32.limits[1] else I64).reshape(shape)
    winners = b.full(array.sizes(), -1, numbers.dtype)
    for scatter, span in zip(scatters, itertools.pairwise([0, *itertools.accumulate(sizes)]), strict=True):
        own = numbers.slice(1, *span).reshape([values.count, *scatter.updates.shape])
        winners = _scattered(values, winners, scatter, own, "maximum", -1)
    updates = [values.full(x.updates).reshape([values.count, x.updates.size]) for x in scatters]
    lookup = GatherDims(offset_dims=[], collapsed_slice_dims=[0], start_index_map=[0], index_vector_dim=array.rank)
    return b.select(winners >= 0, lookup.build(b, b.concatenate(updates, 1).reshape([total]), winners, [1]), array)


def _scattered(
    values: BatchedValues, array: Tensor, scatter: Scatter, updates: Tensor, kind: str, nothing: Scalar
) -> Tensor:
    """One scatter for all steps. `nothing` is an update that changes nothing."""
    b, dims, indices = values.b, scatter.dims, values.full(scatter.indices)
    if scatter.live and not scatter.live.shape and scatter.access.kind == Kind.WRITE:
        # A window that lies before the array is dropped, and there are fewer indices than updates.
        live = values.full(scatter.live).broadcast(indices.shape, [0])
        indices = b.select(live, indices, -max(updates.shape[1:], default=1))
    elif scatter.live:
        live = values.full(scatter.live)
        updates = b.select(live.broadcast(updates.shape, range(live.rank)), updates, nothing)
    dims = dataclasses.replace(
        dims,
        update_window_dims=[dim + 1 for dim in dims.update_window_dims],
        scatter_indices_batching_dims=[dim + 1 for dim in dims.scatter_indices_batching_dims],
        index_vector_dim=dims.index_vector_dim + 1,
    )
    return dims.build(b, [array], indices, [updates], lambda old, new: [b.elementwise(kind, old, new)])[0]
