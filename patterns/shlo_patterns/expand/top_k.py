"""`chlo.top_k` as a sort, or as a network that drops the elements which cannot be among the first k."""

from collections.abc import Iterator
from functools import partial

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation
from shlo_patterns.core.pattern import Contract
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import I32, element_type, static_shape
from shlo_patterns.expand.compare import TotalOrder, compare_keys
from shlo_patterns.expand.expansion import Expansion, Recipe
from shlo_patterns.expand.network import Records, first_in_order, stages


class ExpandTopK(Expansion):
    """Floats descend in their total order, and equal elements keep their order."""

    root = "chlo.top_k"

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        shape, dtype, k = static_shape(op.operands[0]), element_type(op.operands[0]), op.attributes["k"].value
        if dtype.is_complex:
            raise Decline("complex numbers cannot be compared")
        if k == 0 or 0 in shape or shape[-1] == 1:
            yield Recipe("a slice", lambda b, x: [x.slice(-1, 0, k), b.full([*shape[:-1], k], 0, I32)])
            return
        order = TotalOrder(self.target, list(op.operands)) if dtype.is_float else None
        contract = order.contract if order else Contract()
        if not self.target.lacks("sort.variadic", dtype):
            yield Recipe("a sort", partial(_by_sort, k, order), contract)
        yield Recipe(f"a bitonic network of {stages(shape[-1], k)} stages", partial(_by_network, k, order), contract)


def _by_sort(k: int, order: TotalOrder | None, b: Builder, x: Tensor) -> list[Tensor]:
    keys = order.keys(b, x) if order else []
    operands, ends = [*keys, x, b.iota(x.shape, x.rank - 1, I32)], 2 * max(len(keys), 1)
    comparator = b.region(
        [b.type((), operand.dtype) for operand in operands for _ in range(2)],
        lambda *pairs: [compare_keys(b, "GT", pairs[0:ends:2], pairs[1:ends:2])],
    )
    attributes = {"dimension": x.rank - 1, "is_stable": True}
    sort = b.create("stablehlo.sort", operands, [operand.value.type for operand in operands], attributes, [comparator])
    return [result.slice(-1, 0, k) for result in b.results(sort)[-2:]]


def _by_network(k: int, order: TotalOrder | None, b: Builder, x: Tensor) -> list[Tensor]:
    keys = order.keys(b, x) if order else [x]

    def precedes(lhs: Records, rhs: Records) -> Tensor:
        return compare_keys(b, "GT", [lhs[key.value] for key in keys], [rhs[key.value] for key in keys])

    if order and order.reads_bits:
        moved, positions = first_in_order(b, keys, x.rank - 1, k, precedes)
        return [order.floats_from(b, moved[keys[0].value]).astype(x.dtype), positions]
    moved, positions = first_in_order(b, [*keys, x], x.rank - 1, k, precedes)
    return [moved[x.value], positions]
