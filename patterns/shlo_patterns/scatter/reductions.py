"""Folds updates into the rows of a table by masking them and reducing."""

import math

from shlo_patterns.analysis.indexing.cost import Cost
from shlo_patterns.analysis.indexing.onehot import Extents, where_hit
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import BOOL, DType


def reduce_cost(extents: Extents, dtype: DType) -> Cost:
    masked = extents.batches * (extents.positions + 1) * extents.height * extents.width
    scratch = extents.pairs + masked * (1 + -(-dtype.bits // 8))
    return Cost(32, scratch, elements=extents.pairs + masked * (8 if _needs_flags(dtype) else 2))


def reduce_rows(b: Builder, table: Tensor, hits: Tensor, rows: Tensor, op: str) -> Tensor:
    """Folds each of `rows` into the row of the table that it hits, by the associative `stablehlo.<op>`."""
    if _needs_flags(table.dtype):
        return _reduce_flagged(b, table, hits, rows, op)
    identity = _identity(op, table.dtype)
    masked = where_hit(b, hits, rows, [0, 1, 3], identity)
    if not table.dtype.is_float:
        return b.elementwise(op, table, b.reduce(masked, op, identity, [1]))
    # The old value goes first, as in the scatter: a product of the updates alone may overflow where this does not.
    if op == "multiply":
        folded = b.reduce(b.concatenate([_as_first(table), masked], 1), op, identity, [1])
    else:
        folded = b.elementwise(op, table, b.reduce(masked, op, identity, [1]))
    # Even arithmetic with the identity flushes a subnormal on some back ends.
    return b.select(b.reduce(hits, "or", False, [1]).broadcast(table.sizes(), [0, 1]), folded, table)


def _needs_flags(dtype: DType) -> bool:
    """Complex products have no exact identity, and the smallest floats no infinity."""
    return dtype.is_complex or (dtype.is_float and dtype.bits <= 8)


def _reduce_flagged(b: Builder, table: Tensor, hits: Tensor, rows: Tensor, op: str) -> Tensor:
    def combine(has_lhs: Tensor, lhs: Tensor, has_rhs: Tensor, rhs: Tensor) -> list[Tensor]:
        return [has_lhs | has_rhs, b.select(has_lhs, b.select(has_rhs, b.elementwise(op, lhs, rhs), lhs), rhs)]

    first, sizes = _as_first(table), [*hits.sizes(), rows.size(2)]
    flags = b.concatenate([b.full_like(first, True, BOOL), hits.broadcast(sizes, [0, 1, 2])], 1)
    values = b.concatenate([first, rows.broadcast(sizes, [0, 1, 3])], 1)
    return b.reduce_many([flags, values], [False, 0], [1], combine)[1]


def _as_first(table: Tensor) -> Tensor:
    batches, height, width = table.sizes()
    return table.reshape([batches, 1, height, width])


def _identity(op: str, dtype: DType) -> float:
    least, greatest = (-math.inf, math.inf) if dtype.is_float else dtype.limits
    all_ones = -1 if dtype.kind == "signed" else greatest
    return {"multiply": 1, "minimum": greatest, "maximum": least, "and": all_ones}.get(op, 0)
