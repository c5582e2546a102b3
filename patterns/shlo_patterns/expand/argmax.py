"""A `reduce` that finds the greatest or least element and its index, as plain reductions."""

import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

from shlo_patterns.analysis.positions import counts_along
from shlo_patterns.core.attributes import comparison_direction, integers, is_total_order
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.constants import constant_scalar
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Block, Operation, Value
from shlo_patterns.core.ops import identity_of
from shlo_patterns.core.pattern import Contract
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import DYNAMIC, I32, element_type, shape_of
from shlo_patterns.core.walking import body_of, has_uses, producer
from shlo_patterns.expand.expansion import Expansion, Recipe
from shlo_patterns.expand.folding import MAX_IN_ORDER


def _extreme(choose: Callable[..., float], *operands: float) -> float:
    nans = [x for x in operands if math.isnan(x)]
    return nans[0] if nans else choose(operands, key=lambda x: (x, math.copysign(1, x)))


_ORDER_OPS: dict[str, Callable[..., Any]] = {
    "stablehlo.and": operator.and_,
    "stablehlo.or": operator.or_,
    "stablehlo.not": operator.not_,
    "stablehlo.select": lambda condition, x, y: x if condition else y,
    "stablehlo.maximum": partial(_extreme, max),
    "stablehlo.minimum": partial(_extreme, min),
}


class _Search(NamedTuple):
    kind: str
    """`maximum` or `minimum`."""
    index_is_last: bool
    """Whether the last of equal elements gives the index, rather than the first."""
    value_is_last: bool | None
    """Whether the last of equal elements, such as the two zeros, gives the value. None if the body applies `kind`."""
    nans: Literal["first", "skipped"] | None
    """Whether the first NaN wins or none does. None if a NaN displaces a number and is displaced in turn."""


class ExpandArgmax(Expansion):
    root = "stablehlo.reduce"

    def concerns(self, op: Operation) -> bool:
        dims = integers(op, "dimensions")
        return len(op.results) == 2 and len(dims) == 1 and counts_along(op.operands[1], dims[0])

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        dtype, dim = element_type(op.operands[0]), integers(op, "dimensions")[0]
        is_short = DYNAMIC not in (shape := shape_of(op.operands[0])) and shape[dim] <= MAX_IN_ORDER
        if is_short and not self.illegal_forms(op):
            return
        search = _read_search(body_of(op), dtype.is_float)
        start, first = map(constant_scalar, list(op.operands)[2:])
        is_promoted = [element_type(x) for x in op.results] != [dtype, element_type(op.operands[1])]
        if start is None or first is None or start != identity_of(search.kind, dtype) or first != 0 or is_promoted:
            raise Decline("it does not start from its identity at index 0")
        # With no rule for NaN, the result depends on the order of evaluation. We let the first win, as PyTorch does.
        if search.nans or not is_short:
            contract = Contract(assumes_finite=not search.nans, relies_on=_numbering(op.operands[1]))
            yield Recipe("plain reductions", partial(_by_plain_reductions, op, search, dim), contract)


def _numbering(positions: Value) -> tuple[Operation, ...]:
    """The ops that number the positions of a dynamic shape."""
    op = producer(positions)
    if op is None or not op.name.startswith("stablehlo.dynamic_"):
        return ()
    return (op,) if op.name == "stablehlo.dynamic_iota" else (*_numbering(op.operands[0]), op)


def _read_search(body: Block, is_float: bool) -> _Search:
    """Front ends spell the body in many ways. One that only compares and selects is known by a trial of each order."""

    def winners(earlier: float, later: float) -> str:
        value, index = _run(body, earlier, later)
        return f"{value} {index}"

    rising, falling, nan = winners(1.0, 2.0), winners(2.0, 1.0), math.nan
    kind = {("2.0 20", "2.0 10"): "maximum", ("1.0 10", "1.0 20"): "minimum"}.get((rising, falling))
    if kind is None:
        raise Decline("the body is no argmax or argmin")
    zeros = [_run(body, -0.0, 0.0), _run(body, 0.0, -0.0)]
    signs = tuple(math.copysign(1, value) for value, _ in zeros)
    if signs == ((-1, -1) if kind == "maximum" else (1, 1)):
        raise Decline("the body is no argmax or argmin")
    with_nan = [winners(nan, 1.0), winners(1.0, nan), winners(nan, nan)]
    nans: Literal["first", "skipped"] | None = None
    if not is_float or with_nan == ["nan 10", "nan 20", "nan 10"]:
        nans = "first"
    elif with_nan[1] == "1.0 10":
        nans = "skipped"
    elif with_nan[:2] == ["nan 10", "nan 20"]:
        raise Decline("the body takes the last NaN")
    value_is_last = {(1.0, -1.0): True, (-1.0, 1.0): False}.get((signs[0], signs[1]))
    return _Search(kind, zeros[0][1] == 20, value_is_last, nans)


def _run(body: Block, earlier: float, later: float) -> list[Any]:
    """The body's value and index, for elements at the indices 10 and 20."""
    known = dict(zip(body.arguments, [earlier, 10, later, 20], strict=True))
    *ops, terminator = (op.operation for op in body)
    for op in ops:
        is_compare = op.name == "stablehlo.compare" and not is_total_order(op)
        function = getattr(operator, comparison_direction(op).lower()) if is_compare else _ORDER_OPS.get(op.name)
        operands = [known.get(value) for value in op.operands]
        # Python's types keep the three apart: the values are floats, the indices ints, and conditions bools.
        kinds = {type(x) for x in operands[op.name == "stablehlo.select" :]}
        needs_bool = op.name in ("stablehlo.and", "stablehlo.or", "stablehlo.not", "stablehlo.select")
        if function is None or None in operands or len(kinds) > 1 or (needs_bool and type(operands[0]) is not bool):
            raise Decline("the body does more than compare and select")
        known[op.result] = function(*operands)
    return [known.get(value) for value in terminator.operands]


def _by_plain_reductions(op: Operation, search: _Search, dim: int, b: Builder, *operands: Tensor) -> list[Tensor]:
    x = operands[0].astype(I32) if operands[0].dtype.is_bool else operands[0]
    length, kept = x.size(dim), [axis for axis in range(x.rank) if axis != dim]
    positions = b.iota(x.sizes(), dim, I32)

    def extreme(x: Tensor) -> Tensor:
        return b.reduce(x, search.kind, identity_of(search.kind, x.dtype), [dim])

    is_nan, identity = b.not_equal(x, x) if x.dtype.is_float else None, identity_of(search.kind, x.dtype)
    numbers = b.select(is_nan, identity, x) if is_nan is not None and search.nans == "skipped" else x
    best = extreme(numbers)

    def winner(is_last: bool) -> Tensor:
        """The element of least rank. A skipped NaN counts as the initial value, which only the first tie goes to."""
        is_best = b.equal(x if is_last else numbers, best.broadcast(x.sizes(), kept))
        ranks = b.select(is_best, length - 1 - positions if is_last else positions, length - 1)
        ranks_nans = is_nan is not None and search.nans != "skipped"
        if is_nan is not None and ranks_nans:  # Back ends differ on whether a maximum passes NaN on.
            ranks = b.select(is_nan, positions - length, ranks)
        rank = b.reduce(ranks, "minimum", identity_of("minimum", I32), [dim])
        position = length - 1 - rank if is_last else rank
        return b.select(rank < 0, rank + length, position) if ranks_nans else position

    index = winner(search.index_is_last)
    if x.dtype.is_float and search.value_is_last is not None and has_uses(op.results[0]):
        source = index if search.value_is_last == search.index_is_last else winner(search.value_is_last)
        is_source = b.equal(positions, source.broadcast(x.sizes(), kept))
        best = extreme(b.select(is_source, numbers, identity))
    return [best.astype(operands[0].dtype), index.astype(operands[1].dtype)]
