"""Views a tensor at a lower rank, and transposes or broadcasts one without exceeding a rank."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeAlias

from shlo_patterns.core.errors import Decline
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import Shape
from shlo_patterns.emit.layout import arrange, restore

Groups: TypeAlias = Sequence[Sequence[int]]
"""For each dimension of a view, the dimensions that it merges. One of size 1 need not be in any group."""


def merged_shape(shape: Sequence[int], groups: Groups) -> Shape:
    return tuple(math.prod(shape[dim] for dim in group) for group in groups)


def merged(x: Tensor, groups: Groups) -> Tensor:
    return arrange(x, [*itertools.chain(*groups)], merged_shape(x.shape, groups))


def unmerged(x: Tensor, groups: Groups, shape: Sequence[int]) -> Tensor:
    """Undoes `merged`, for a tensor that had `shape`."""
    return restore(x, [*itertools.chain(*groups)], shape)


def runs(dims: Iterable[int], kind: Callable[[int], Hashable]) -> list[list[int]]:
    """Groups the neighbours that are of one kind."""
    return [list(group) for _, group in itertools.groupby(dims, kind)]


def leading_merged(shape: Sequence[int], max_rank: int) -> Shape:
    """The shape with as few leading dimensions merged as will bring it down to `max_rank`."""
    if not max_rank and math.prod(shape) != 1:
        raise Decline("only one element fits in rank 0")
    count = len(shape) - max_rank + 1
    return tuple(shape) if count <= 1 else (math.prod(shape[:count]), *shape[count:])[:max_rank]


def transposed(x: Tensor, order: Sequence[int], max_rank: int) -> Tensor:
    """Each step puts as many further dimensions in their places as the rank allows. Rank 3 always allows one."""
    result_shape = [x.shape[dim] for dim in order]
    shape, order = _coalesced(x.shape, order)
    while len(order) > 1:
        placed = int(order[0] == 0)
        steps = [[*order[:count], *sorted(order[count:])] for count in range(len(order), placed, -1)]
        rotation = [*range(placed), *range(order[placed], len(order)), *range(placed, order[placed])]
        step = next((step for step in (*steps, rotation) if len(_coalesced(shape, step)[0]) <= max_rank), None)
        if step is None:
            raise Decline(f"its permutation cannot be made of those of rank {max_rank}")
        view, permutation = _coalesced(shape, step)
        x = x.reshape(view).transpose(permutation)
        shape, order = _coalesced([shape[dim] for dim in step], [step.index(dim) for dim in order])
    return x.reshape(result_shape)


def _coalesced(shape: Sequence[int], order: Sequence[int]) -> tuple[Shape, list[int]]:
    """The same transposition at its least rank: dimensions that stay neighbours are one."""
    long = [dim for dim in order if shape[dim] != 1]
    blocks = runs(long, lambda dim: sorted(long).index(dim) - long.index(dim))
    return merged_shape(shape, sorted(blocks)), [sorted(blocks).index(block) for block in blocks]


def broadcasted(x: Tensor, shape: Sequence[int], dims: Sequence[int], max_rank: int) -> Tensor:
    """Each step expands as many dimensions as the rank allows. Rank 3 always allows one."""
    sizes = [x.shape[dims.index(dim)] if dim in dims else 1 for dim in range(len(shape))]
    x = transposed(x, sorted(range(x.rank), key=dims.__getitem__), max_rank) if list(dims) != sorted(dims) else x
    while short := [dim for dim, size in enumerate(shape) if sizes[dim] != size]:
        for count in range(len(short), 0, -1):
            grown = [shape[dim] if dim in short[:count] else size for dim, size in enumerate(sizes)]
            groups = runs((dim for dim, size in enumerate(grown) if size != 1), short.__contains__)
            if len(groups) <= max_rank:
                break
        else:
            raise Decline(f"it expands a dimension between two others, which rank {max_rank} cannot")
        kept = [place for place, group in enumerate(groups) if group[0] not in short]
        x = x.reshape(merged_shape(sizes, [groups[place] for place in kept]))
        x, sizes = x.broadcast(merged_shape(grown, groups), kept), grown
    return x.reshape(shape)
