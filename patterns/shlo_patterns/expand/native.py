"""A CHLO or deprecated op that we have no expansion for, as the bindings expand it."""

from collections.abc import Mapping, Sequence
from functools import partial

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.emitter import Operand
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Block, Module, Operation, Value
from shlo_patterns.core.ops import ALL_OPS, CHLO_ELEMENTWISE, LOOPS
from shlo_patterns.core.pattern import Pattern
from shlo_patterns.target.native_expansion import expanded_copy

_DEPRECATED = [f"stablehlo.{name}" for name in ("broadcast", "dot", "einsum", "unary_einsum")]


class ExpandNatively(Pattern[tuple[Operation, Module, Block]]):
    """The expansion that the bindings have for the op."""

    root = (
        *sorted(name for name in ALL_OPS - LOOPS if name.startswith("chlo.") and name != "chlo.top_k"),
        *_DEPRECATED,
    )

    def match(self, op: Operation) -> tuple[Operation, Module, Block]:
        if (copy := expanded_copy(op)) is None:
            raise Decline("these bindings cannot expand it")
        return op, *copy

    def rewrite(self, match: tuple[Operation, Module, Block], b: Builder) -> list[Value]:
        op, _, block = match
        return b.inline(block, list(op.operands), copy=partial(_copied, b) if op.name in CHLO_ELEMENTWISE else None)


def _copied(b: Builder, op: Operation, mapping: Mapping[Value, Value]) -> Sequence[Operand]:
    """The bindings spread a constant to a dynamic shape by an op of the `shape` dialect, which few back ends have."""
    if op.name == "shape.shape_of":
        return [b.shape_tensor(b.tensor(mapping[op.operands[0]]).sizes())]
    return list(b.clone(op, mapping).results)
