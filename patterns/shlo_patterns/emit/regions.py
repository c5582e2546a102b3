"""Runs a block of scalar ops on whole tensors, one lane to an element."""

from collections.abc import Sequence

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.calls import callee
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Block, Operation, Value
from shlo_patterns.core.ops import CHLO_ELEMENTWISE, CONSTANTS, ELEMENTWISE
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import element_type, shape_of
from shlo_patterns.core.walking import body_of, free_values

_LANEWISE = ELEMENTWISE | CHLO_ELEMENTWISE | {"stablehlo.bitcast_convert"}
_IDENTITIES = ("stablehlo.reshape", "stablehlo.broadcast_in_dim")
_DIVISIONS = ("stablehlo.divide", "stablehlo.remainder")
_MAX_CALL_DEPTH = 16


def lanewise_ops(block: Block, depth: int = 0) -> int:
    """A bound on the ops of `Lanes.run` for static shapes. Declines a block that it cannot run."""
    *ops, _ = block
    count = len([value for value in free_values(block) if value not in list(block.arguments)])
    for op in (op.operation for op in ops):
        if op.name not in (*_LANEWISE, *_IDENTITIES, *CONSTANTS, "func.call") or depth > _MAX_CALL_DEPTH:
            raise Decline(f"the update computation holds {op.name}, which is not elementwise")
        if any(shape_of(value) for value in (*op.operands, *op.results)):
            raise Decline(f"the update computation holds {op.name} on more than scalars")
        if op.name == "func.call":
            count += lanewise_ops(body_of(callee(op)), depth + 1)
        else:
            element_type(op.result)
            count += 1 + (op.name in CONSTANTS) + 2 * can_trap(op)
    return count


class Lanes:
    """The values of a block, for arguments of one shape. Lanes where `active` is false hold anything."""

    def __init__(self, b: Builder, block: Block, arguments: Sequence[Tensor], active: Tensor | None) -> None:
        self._b, self._active, self._like = b, active, arguments[0]
        self._values: dict[Value, Tensor] = {}
        self.results = self._run(block, arguments)

    def __getitem__(self, value: Value) -> Tensor:
        if value not in self._values:  # The block takes it from outside.
            self._values[value] = self._b.tensor(value).broadcast(self._like.sizes())
        return self._values[value]

    def _run(self, block: Block, arguments: Sequence[Tensor]) -> list[Tensor]:
        self._values.update(zip(block.arguments, arguments, strict=True))
        *ops, terminator = block
        for op in ops:
            results = self._apply(op.operation, [self[value] for value in op.operands])
            self._values.update(zip(op.results, results, strict=True))
        return [self[value] for value in terminator.operands]

    def _apply(self, op: Operation, operands: list[Tensor]) -> list[Tensor]:
        b = self._b
        if op.name == "func.call":
            return self._run(body_of(callee(op)), operands)
        if op.name in CONSTANTS:
            return [b.tensor(b.clone(op, {}).result).broadcast(self._like.sizes())]
        if op.name in _IDENTITIES:
            return operands
        if self._active is not None and can_trap(op):
            operands[1] = b.select(self._active, operands[1], 1)
        return [b.reapply(op, operands)]


def can_trap(op: Operation) -> bool:
    """An integer division by zero stops some back ends, even in a lane whose result is not used."""
    return op.name in _DIVISIONS and element_type(op.result).is_integer
