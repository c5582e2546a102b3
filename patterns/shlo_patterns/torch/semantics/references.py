"""PyTorch's indexed reads and writes in NumPy, and how to draw indices that PyTorch accepts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shlo_patterns.core.types import DYNAMIC, Array, DType
from shlo_patterns.torch.semantics.places import identity

Key = tuple[Any, ...]


def _is_mask(index: Array) -> bool:
    return index.dtype in (np.bool_, np.uint8)


def subscript_key(indices: Sequence[Array | None]) -> Key:
    """NumPy's subscript for an index list. The two agree on where the indexed dimensions go."""
    return tuple(slice(None) if i is None else i.astype(bool) if _is_mask(i) else i for i in indices)


def dim_key(x: Array, dim: int, index: Array) -> Key:
    """The subscript of `index_select` and its like, for `x` with at least one dimension."""
    return (*[slice(None)] * (dim % max(x.ndim, 1)), index.reshape(-1))


def elementwise_key(dim: int, index: Array) -> Key:
    """The subscript of `gather` and `scatter`, for a tensor with at least one dimension."""
    index = np.atleast_1d(index)
    key: list[Array] = list(np.indices(index.shape))
    key[dim] = index
    return tuple(key)


def write(
    x: Array, key: Key, values: Array, dtype: DType, reduce: str | None = None, *, include_self: bool = True
) -> Array:
    """Assigns or reduces one element after another, so the last assignment to a place wins."""
    result = x.flatten()
    targets = np.arange(x.size).reshape(x.shape or (1,))[key]
    while values.ndim > targets.ndim and len(values) == 1:
        values = values[0, ...]
    updates, targets = np.broadcast_to(values, targets.shape).ravel(), targets.ravel()
    if reduce is None:
        result[targets] = updates
        return result.reshape(x.shape)
    if not include_self:
        result[targets] = identity(reduce, dtype)
    if reduce in ("amax", "amin"):
        _reduce_to_extreme(result, targets, updates, greatest=reduce == "amax")
    else:
        (np.multiply if reduce == "prod" else np.add).at(result, targets, updates)
    if reduce == "mean":
        counts = np.full_like(result, include_self)
        np.add.at(counts, targets, np.ones_like(updates))
        (np.floor_divide if dtype.is_integer else np.divide)(result, counts, out=result, where=counts != 0)
    return result.reshape(x.shape)


def _reduce_to_extreme(result: Array, targets: Array, updates: Array, *, greatest: bool) -> None:
    # NumPy and PyTorch leave open which zero is the greater; StableHLO orders -0 below +0.
    def winning_zero(x: Array) -> Array:
        return np.asarray((x == 0) & (np.signbit(x.astype(np.float32)) != greatest))

    has_winner = winning_zero(result)
    has_winner[targets[winning_zero(updates)]] = True
    (np.maximum if greatest else np.minimum).at(result, targets, updates)
    result[has_winner & (result == 0)] = 0.0 if greatest else -0.0


def into_range(index: Array, size: int, *, negative: bool = False) -> None:
    """Moves the indices that are out of range into it, in place."""
    low = -size if negative else 0
    outside = (index < low) | (index >= size)
    if outside.any() and not size:
        raise IndexError("an empty dimension has no index")
    index[outside] = (index[outside].astype(np.int64) % max(size, 1)).astype(index.dtype)


def make_subscript_valid(x: Array, indices: Sequence[Array | None], selection: Sequence[int]) -> None:
    """Brings integers into range, and makes masks select as many elements as `selection` has room for.

    `selection` is the shape of the values or of the result, in which -1 sets no number.
    """
    indexed: list[int] = []
    dim, masks, lengths = 0, [], []
    for index in indices:
        span = index.ndim if index is not None and _is_mask(index) else 1
        if index is not None:
            indexed += range(dim, dim + span)
            if _is_mask(index):
                masks.append(index)
            else:
                into_range(index, x.shape[dim], negative=True)
                lengths += [size for size in index.shape[-1:] if size != 1]
        dim += span
    adjacent = indexed[-1] - indexed[0] + 1 == len(indexed)
    windows_after = x.ndim - (indexed[-1] + 1 if adjacent else len(indexed))
    lengths += selection[::-1][windows_after : windows_after + 1]
    counts = [size for size in lengths if size != DYNAMIC] or [np.count_nonzero(mask) for mask in masks]
    for mask in masks:
        count = counts[0] if counts[0] <= mask.size else 1
        if np.count_nonzero(mask) != count:
            true_first = np.argsort(mask.ravel() == 0, kind="stable")
            mask[...] = np.isin(np.arange(mask.size), true_first[:count]).reshape(mask.shape)
