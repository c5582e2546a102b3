"""Order statistics, searches and histograms, in terms of sorts, gathers and scatters."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def _picked(x: Tensor, dim: int, keepdim: bool, choose: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
    """The values, and where they are in `x`, at the ranks that `choose` finds in rows that are sorted stably."""
    if not x.dim():
        return x.clone(), torch.zeros((), dtype=torch.int64)
    rows, origins = x.movedim(dim, -1).sort(stable=True)
    ranks = choose(rows)
    values, places = (y.gather(-1, ranks).movedim(-1, dim) for y in (rows, origins))
    return (values, places) if keepdim else (values.squeeze(dim), places.squeeze(dim))


def _kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return _picked(x, dim, keepdim, lambda rows: torch.full((*rows.shape[:-1], 1), k - 1))


def _median(x: Tensor, dim: int, keepdim: bool = False, *, skips_nan: bool) -> tuple[Tensor, Tensor]:
    def lower_middle(rows: Tensor) -> Tensor:
        numbers = (rows == rows).sum(-1, keepdim=True)  # NaN is sorted last, so this is also the rank of the first.
        middle = (numbers - 1).clamp(min=0) // 2
        return middle if skips_nan else torch.where(numbers < rows.shape[-1], numbers, middle)

    return _picked(x, dim, keepdim, lower_middle)


def _median_of_all(x: Tensor, *, skips_nan: bool) -> Any:
    if not x.numel():
        return x.new_full((), math.nan) if x.is_floating_point() else NotImplemented
    return _median(x.flatten(), 0, skips_nan=skips_nan)[0]


def _mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    def end_of_longest_run(rows: Tensor) -> Tensor:
        ranks = torch.arange(rows.shape[-1])
        run_starts = torch.where(rows != rows.roll(1, -1), ranks, 0).cummax(-1).values
        return (ranks - run_starts).argmax(-1, keepdim=True)

    return _picked(x, dim, keepdim, end_of_longest_run)


def _searchsorted(
    edges: Tensor,
    x: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """A binary search of all values at once, with the comparisons of PyTorch's kernel, which decide where NaN goes."""
    dtype, count = torch.result_type(edges, x), edges.shape[-1]
    x = x.to(dtype) if isinstance(x, Tensor) else torch.full((), x, dtype=dtype)
    edges = (edges if sorter is None else edges.gather(-1, sorter)).to(dtype)
    values = x.reshape(-1) if edges.dim() == 1 else x
    low, high = torch.zeros_like(values, dtype=torch.int64), torch.full_like(values, count, dtype=torch.int64)
    for _ in range(count.bit_length()):
        middle = torch.div(low + high, 2, rounding_mode="trunc")
        edge = edges.gather(-1, middle.clamp(max=count - 1))
        is_before = (edge > values if right or side == "right" else edge >= values) | (low == high)
        low, high = torch.where(is_before, low, middle + 1), torch.where(is_before, middle, high)
    return low.reshape(x.shape).to(torch.int32 if out_int32 else torch.int64)


def _histc(x: Tensor, bins: int = 100, low: Any = 0, high: Any = 0) -> Tensor:
    values = x.flatten().to(torch.promote_types(x.dtype, torch.float32))
    if low == high and x.numel():
        low, high = values.min(), values.max()
        low, high = torch.where(low == high, low - 1, low), torch.where(low == high, high + 1, high)
    inside = (values >= low) & (values <= high)
    scaled, width = torch.where(inside, values - low, 0) * bins, high - low
    # XLA divides by a constant through its reciprocal, which can put a value on an edge into the bin below.
    slots = (scaled / width).floor()
    slots = (slots + ((slots + 1) * width <= scaled)).clamp(max=bins - 1)
    return torch.zeros(bins, dtype=torch.int32).index_add(0, slots.int(), inside.int()).to(x.dtype)


def _repeat_interleave(repeats: Tensor, *, output_size: int | None = None) -> Any:
    if output_size is None:
        return NotImplemented
    return _searchsorted(repeats.cumsum(0), torch.arange(output_size), right=True).to(repeats.dtype)


def _nonzero_static(x: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    places = _searchsorted((x.flatten() != 0).cumsum(0), torch.arange(size), right=True)
    columns = [places // max(math.prod(x.shape[dim + 1 :]), 1) % max(x.shape[dim], 1) for dim in range(x.dim())]
    table = torch.stack(columns, 1) if columns else places.new_empty(size, 0)
    return torch.where((places < x.numel())[:, None], table, fill_value)


def _logcumsumexp(x: Tensor, dim: int) -> Tensor:
    """A scan by doubling: each level joins an element with the one that is twice as far back as at the last."""
    totals = torch.atleast_1d(x).movedim(dim, -1).to(torch.promote_types(x.dtype, torch.float32))
    for level in range(max(totals.shape[-1] - 1, 0).bit_length()):
        totals = torch.logaddexp(totals, torch.nn.functional.pad(totals, (2**level, -(2**level)), value=-math.inf))
    return totals.movedim(-1, dim).reshape(x.shape).to(x.dtype)


RULES: dict[str, Callable[..., Any]] = {
    "kthvalue": _kthvalue,
    "median": functools.partial(_median_of_all, skips_nan=False),
    "nanmedian": functools.partial(_median_of_all, skips_nan=True),
    "median.dim": functools.partial(_median, skips_nan=False),
    "nanmedian.dim": functools.partial(_median, skips_nan=True),
    "mode": _mode,
    **dict.fromkeys(("searchsorted.Tensor", "searchsorted.Scalar"), _searchsorted),
    **dict.fromkeys(
        ("bucketize.Tensor", "bucketize.Scalar"), lambda x, edges, **options: _searchsorted(edges, x, **options)
    ),
    "histc": _histc,
    "repeat_interleave.Tensor": _repeat_interleave,
    "nonzero_static": _nonzero_static,
    "logcumsumexp": _logcumsumexp,
}
