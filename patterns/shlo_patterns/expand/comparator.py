"""`Comparator`: a sort's region, split into keys that are computed once and the comparison that each stage repeats."""

from collections.abc import Hashable

from shlo_patterns.core.attributes import comparison_direction
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.host import Block, Operation, Value
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import element_type
from shlo_patterns.core.walking import attributes_of, producer
from shlo_patterns.emit.regions import apply_lanewise, lanewise_ops
from shlo_patterns.expand.compare import TotalOrder, compare_keys, compares_in_total_order
from shlo_patterns.expand.network import Precedes, Records
from shlo_patterns.target.target import Target


class Comparator:
    """The region's arguments alternate between two elements, its sides. A value that depends on one side is a key."""

    def __init__(self, block: Block, target: Target) -> None:
        lanewise_ops(block, "comparator")
        *ops, terminator = (op.operation for op in block)
        self._arguments, self._result = list(block.arguments), terminator.operands[0]
        self._sides = {argument: {index % 2} for index, argument in enumerate(self._arguments)}
        # Values that are the same function of either side get the same number, and so share one key.
        self._numbers = {argument: index // 2 for index, argument in enumerate(self._arguments)}
        numbering: dict[Hashable, int] = {}
        for op in ops:
            sides = set[int]().union(*(self._sides.get(value, ()) for value in op.operands))
            attributes = tuple((name, str(op.attributes[name])) for name in attributes_of(op))
            is_readable = len(attributes) == len(op.attributes)
            formula = op.name, attributes if is_readable else op, tuple(self._numbers.get(x, x) for x in op.operands)
            for index, result in enumerate(op.results):
                self._sides[result] = sides
                number = len(self._arguments) + len(numbering)
                self._numbers[result] = numbering.setdefault((formula, index, result.type), number)
        self._joint = [op for op in ops if any(len(self._sides[result]) == 2 for result in op.results)]
        self.joint_ops = len(self._joint)
        self._orders = {op: TotalOrder(target, list(op.operands)) for op in ops if self._orders_keys(op)}
        # Comparing floats is no strict weak order unless something deals with NaN, and only a comparison can find one.
        floats = [op for op in ops if op.name == "stablehlo.compare" and element_type(op.operands[0]).is_float]
        finds_nan = any(compares_in_total_order(op) or op.operands[0] == op.operands[1] for op in floats)
        misses_sign = any(order.misses_nan_sign for order in self._orders.values())
        self.inexact = max((order.contract.inexact for order in self._orders.values()), default="")
        self.orders_nan = (finds_nan or not floats) and not misses_sign

    def split(self, b: Builder, operands: list[Tensor]) -> tuple[list[Tensor], Precedes]:
        """The keys of the operands, and the function that compares two records which hold them."""
        whole = {argument: operands[index // 2] for index, argument in enumerate(self._arguments)}
        plain = [self._result, *(value for op in self._joint if op not in self._orders for value in op.operands)]
        plain = [value for value in plain if len(self._sides.get(value, ())) == 1]
        keys: dict[int, Tensor] = {}
        for value in plain:
            if self._numbers[value] not in keys:
                keys[self._numbers[value]] = self._evaluate(b, value, whole, operands[0])
        ordered: dict[int, list[Tensor]] = {}
        for op, order in self._orders.items():
            for value in op.operands:
                if self._numbers[value] not in ordered:
                    ordered[self._numbers[value]] = order.keys(b, self._evaluate(b, value, whole, operands[0]))

        def precedes(*records: Records) -> Tensor:
            def moved(value: Value, key: Tensor) -> Tensor:
                [side] = self._sides[value]
                return records[side][key.value]

            known = {value: moved(value, keys[self._numbers[value]]) for value in plain}
            for op in self._orders:
                lhs, rhs = ([moved(value, key) for key in ordered[self._numbers[value]]] for value in op.operands)
                known[op.result] = compare_keys(b, comparison_direction(op), lhs, rhs)
            return self._evaluate(b, self._result, known, next(iter(records[0].values())))

        return [*keys.values(), *(key for parts in ordered.values() for key in parts)], precedes

    def _orders_keys(self, op: Operation) -> bool:
        if op not in self._joint or not compares_in_total_order(op):
            return False
        return all(len(self._sides.get(value, ())) == 1 for value in op.operands)

    def _evaluate(self, b: Builder, value: Value, known: dict[Value, Tensor], like: Tensor) -> Tensor:
        if value not in known:
            if value in self._sides and (op := producer(value)) is not None:
                operands = [self._evaluate(b, operand, known, like) for operand in op.operands]
                known.update(zip(op.results, apply_lanewise(b, op, operands, like), strict=True))
            else:  # The region takes it from outside.
                known[value] = b.tensor(value).broadcast(like.sizes())
        return known[value]
