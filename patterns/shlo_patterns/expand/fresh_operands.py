"""An op on copies of the operands that a runtime would wrongly overwrite or reorder."""

from collections.abc import Iterator
from functools import partial

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.host import Operation
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.emit.layout import fresh_copy
from shlo_patterns.expand.expansion import Expansion, Recipe
from shlo_patterns.target.buffer_forms import endangered_operands


class CopyViews(Expansion):
    root = tuple(
        f"stablehlo.{name}" for name in ("add", "divide", "dot_general", "dynamic_update_slice", "multiply", "subtract")
    )

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        if "over_view" in self.illegal_forms(op):
            yield Recipe("itself on a copy", partial(_on_copies, op))
        elif "squaring" in self.illegal_forms(op):
            yield Recipe("a dot of a copy", partial(_with_copied_lhs, op))


def _with_copied_lhs(op: Operation, b: Builder, lhs: Tensor, rhs: Tensor) -> list[Tensor]:
    return b.rebuild(op, [b.barrier([fresh_copy(b, lhs)])[0], rhs], [op.result.type])


def _on_copies(op: Operation, b: Builder, *operands: Tensor) -> list[Tensor]:
    """The barrier also ends any rule about a neighbour that the copy would hide."""
    views = {operands[place].value: operands[place] for place in endangered_operands(op)}
    return b.results(b.clone(op, {value: b.barrier([fresh_copy(b, x)])[0].value for value, x in views.items()}))
