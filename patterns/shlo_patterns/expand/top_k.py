"""`chlo.top_k` as a sort, or by dropping in rounds the elements that cannot be among the first k."""

import math
from collections.abc import Iterator
from functools import partial

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation
from shlo_patterns.core.pattern import Contract
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import BOOL, DYNAMIC, I32, I64, element_type, shape_of, static_shape
from shlo_patterns.emit.dynamic import trimmed
from shlo_patterns.emit.lookups import index_select
from shlo_patterns.expand.compare import TotalOrder, compare_keys
from shlo_patterns.expand.expansion import Expansion, Recipe
from shlo_patterns.expand.network import Records, first_in_order, stages
from shlo_patterns.target.idioms import LAST_POSITION

_GROUP = 2
_MAX_SEARCHES = 64
_MAX_RANKED = 512
"""The most candidates that are ranked by comparing each with each."""


class ExpandTopK(Expansion):
    """Floats descend in their total order, and equal elements keep their order."""

    root = "chlo.top_k"

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        shape, dtype, k = shape_of(op.operands[0]), element_type(op.operands[0]), op.attributes["k"].value
        if dtype.is_complex:
            raise Decline("complex numbers cannot be compared")
        if DYNAMIC not in shape and (k == 0 or 0 in shape or shape[-1] == 1):
            yield Recipe("a slice", lambda b, x: [x.slice(-1, 0, k), b.full([*shape[:-1], k], 0, I32)])
            return
        order = TotalOrder(self.target, list(op.operands)) if dtype.is_float else None
        contract = order.contract if order else Contract()
        if order and order.reads_bits and self.illegal_forms(op) == {"nan"}:
            yield Recipe("a top_k of integer keys", partial(_of_keys, op, order), contract)
        has_integer_keys = order.reads_bits if order else dtype.is_integer
        can_pack = dtype.bits <= 32 and (order is None or order.reads_bits) and DYNAMIC not in shape
        if can_pack and self._takes_distinct_keys:
            yield Recipe("a top_k of keys that cannot tie", partial(_by_distinct_keys, k, order), contract)
        if DYNAMIC in shape and has_integer_keys and 0 < k <= _MAX_SEARCHES:
            yield Recipe("a search for each element", partial(_by_searches, k, order), contract)
        if shape[-1] == DYNAMIC:
            raise Decline("the length of its rows is dynamic")
        gathers_freely = not self.target.lacks("gather") and not any(rule.op == "gather" for rule in self.target.rules)
        can_group = has_integer_keys and gathers_freely and DYNAMIC not in shape
        if can_group and k * _GROUP <= min(_MAX_RANKED, shape[-1] // 8):
            yield Recipe("a tournament of groups", partial(_by_groups, k, order), contract)
        if not self.target.lacks("sort.variadic", dtype):
            yield Recipe("a sort", partial(_by_sort, k, order), contract)
        yield Recipe(f"a bitonic network of {stages(shape[-1], k)} stages", partial(_by_network, k, order), contract)

    @property
    def _takes_distinct_keys(self) -> bool:
        return any("top_k.distinct" in rule.exempt for rule in self.target.rules_for("chlo.top_k"))


def _by_distinct_keys(k: int, order: TotalOrder | None, b: Builder, x: Tensor) -> list[Tensor]:
    """Below each key go the bits of its position, counted from the end."""
    offset = 1 << 31 if x.dtype.is_unsigned else 0
    keys = (order.keys(b, x)[0] if order else x).astype(I64)
    packed = ((keys - offset if offset else keys) << 32) | (b.iota(x.sizes(), x.rank - 1, I64) ^ LAST_POSITION)
    [packed] = b.barrier([packed])  # Or IREE computes a tile of keys on the stack, of which there are 32 KiB.
    types = [b.type([*x.shape[:-1], k], dtype) for dtype in (I64, I32)]
    packed, positions = b.results(b.create("chlo.top_k", [packed], types, {"k": k}))
    # Both must stay in use, or IREE pairs the values of one top_k with the positions of another that has its keys.
    packed, positions = b.barrier([packed, positions])
    keys = b.elementwise("shift_right_arithmetic", packed, 32)
    values = order.floats_from(b, keys.astype(I32)) if order else keys + offset if offset else keys
    return [values.astype(x.dtype), positions]


def _of_keys(op: Operation, order: TotalOrder, b: Builder, x: Tensor) -> list[Tensor]:
    [keys] = order.keys(b, x)
    best, positions = b.rebuild(op, [keys], [b.type(static_shape(op.results[0]), keys.dtype), op.results[1].type])
    return [order.floats_from(b, best).astype(x.dtype), positions]


def _by_searches(k: int, order: TotalOrder | None, b: Builder, x: Tensor) -> list[Tensor]:
    """Takes the first of the greatest elements that are left, k times."""
    [keys] = order.keys(b, x) if order else [x]
    (least, _), last, rows = keys.dtype.limits, x.rank - 1, range(x.rank - 1)
    positions, is_left, found = b.iota(x.sizes(), last, I32), b.full_like(x, True, BOOL), []
    for _ in range(k):
        best = b.reduce(b.select(is_left, keys, least), "maximum", least, [last])
        is_best = is_left & b.equal(keys, best.broadcast(x.sizes(), rows))
        first = b.reduce(b.select(is_best, positions, LAST_POSITION), "minimum", LAST_POSITION, [last])
        is_left &= b.not_equal(positions, first.broadcast(x.sizes(), rows))
        found.append([each.broadcast([*each.sizes(), 1], rows) for each in (best, first)])
    best, first = (b.concatenate(parts, last) for parts in zip(*found, strict=True))
    return [order.floats_from(b, best).astype(x.dtype) if order else best, first]


def _by_groups(k: int, order: TotalOrder | None, b: Builder, x: Tensor) -> list[Tensor]:
    [keys] = order.keys(b, x) if order else [x]
    keys, positions = _greatest(b, keys.reshape([math.prod(x.shape[:-1]), x.shape[-1]]), k)
    values = order.floats_from(b, keys).astype(x.dtype) if order else keys
    return [result.reshape([*x.shape[:-1], k]) for result in (values, positions)]


def _greatest(b: Builder, keys: Tensor, k: int) -> list[Tensor]:
    """The k greatest integers of each row, and their positions. They lie in the k groups with the greatest maxima."""
    (rows, length), least = keys.shape, keys.dtype.limits[0]
    if length <= k * _GROUP:
        positions = b.iota(keys.shape, 1, I32)
    else:
        groups = b.pad(keys, least, 1, high=-length % _GROUP).reshape([rows, -(-length // _GROUP), _GROUP])
        _, winners = _greatest(b, b.reduce(groups, "maximum", least, [2]), k)
        positions = winners.reshape([rows, k, 1]) * _GROUP + b.iota([_GROUP], 0, I32)
        length = k * _GROUP
        keys, positions = (x.reshape([rows, length]) for x in (index_select(b, groups, winners, 1, batch=1), positions))

    def along(dim: int, x: Tensor, other: int = length) -> Tensor:
        return x.broadcast([rows, length, other], [0, dim])

    # A candidate's rank is the number of those that precede it.
    precedes = compare_keys(b, "GT", [along(1, keys), along(2, positions)], [along(2, keys), along(1, positions)])
    ranks = b.reduce(precedes.astype(I32), "add", 0, [1])
    has_rank = b.equal(along(1, ranks, k), b.iota([k], 0, I32))
    return [b.reduce(b.select(has_rank, along(1, x, k), 0), "add", 0, [1]) for x in (keys, positions)]


def _by_sort(k: int, order: TotalOrder | None, b: Builder, x: Tensor) -> list[Tensor]:
    keys = order.keys(b, x) if order else []
    operands, ends = [*keys, x, b.iota(x.sizes(), x.rank - 1, I32)], 2 * max(len(keys), 1)
    results = b.sort(operands, x.rank - 1, lambda *pairs: [compare_keys(b, "GT", pairs[0:ends:2], pairs[1:ends:2])])
    return [trimmed(b, result, x.rank - 1, 0, x.shape[-1] - k) for result in results[-2:]]


def _by_network(k: int, order: TotalOrder | None, b: Builder, x: Tensor) -> list[Tensor]:
    keys = order.keys(b, x) if order else [x]

    def precedes(lhs: Records, rhs: Records) -> Tensor:
        return compare_keys(b, "GT", [lhs[key.value] for key in keys], [rhs[key.value] for key in keys])

    if order and order.reads_bits:
        moved, positions = first_in_order(b, keys, x.rank - 1, k, precedes)
        return [order.floats_from(b, moved[keys[0].value]).astype(x.dtype), positions]
    moved, positions = first_in_order(b, [*keys, x], x.rank - 1, k, precedes)
    return [moved[x.value], positions]
