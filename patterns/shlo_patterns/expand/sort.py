"""`sort` as a sorting network."""

from collections.abc import Iterator
from functools import partial

from shlo_patterns.analysis.folding import is_uniform_constant
from shlo_patterns.analysis.positions import counts_along
from shlo_patterns.analysis.read_spans import end_read
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation
from shlo_patterns.core.pattern import Contract
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import DYNAMIC, shape_of
from shlo_patterns.core.walking import body_of, has_uses
from shlo_patterns.expand.comparator import Comparator
from shlo_patterns.expand.expansion import Expansion, Recipe
from shlo_patterns.expand.network import first_in_order, stages


class ExpandSort(Expansion):
    root = "stablehlo.sort"

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        shape = shape_of(op.operands[0])
        dim = (op.attributes["dimension"].value if "dimension" in op.attributes else -1) % len(shape)
        if shape[dim] == DYNAMIC:
            raise Decline("the length along which it sorts is dynamic")
        if shape[dim] == 1 or 0 in shape:
            yield Recipe("its operands", lambda b, *operands: operands)
            return
        comparator, kept = Comparator(body_of(op), self.target), _end_that_is_read(op, dim, shape[dim])
        depth = stages(shape[dim], len(kept))
        yield Recipe(
            f"a bitonic network of {depth} stages",
            partial(_sort, op, dim, kept, comparator),
            Contract(assumes_finite=not comparator.orders_nan, inexact=comparator.inexact, _read_span=(dim, kept)),
            ops=depth * (2 * comparator.joint_ops + 6 * len(op.operands) + 10),
        )


def _end_that_is_read(op: Operation, dim: int, length: int) -> range:
    """The first or the last few indices, if a network for those alone is smaller, or else all."""
    kept = end_read(op.results, dim)
    return kept if stages(length, len(kept)) < stages(length, length) else range(length)


def _sort(op: Operation, dim: int, kept: range, comparator: Comparator, b: Builder, *operands: Tensor) -> list[Tensor]:
    keys, precedes = comparator.split(b, list(operands))
    is_read = [has_uses(result) for result in op.results]
    is_read = is_read if any(is_read) else [True] * len(operands)
    # One number is the same in any order, and LiteRT's converter gives up on folding a network of it.
    is_read = [read and not is_uniform_constant(x) for x, read in zip(op.operands, is_read, strict=True)]
    # The network tracks positions anyway, so an operand that only numbers the elements need not be moved.
    payloads = [x for x, read in zip(operands, is_read, strict=True) if read and not counts_along(x.value, dim)]
    moved, positions = first_in_order(
        b, [*keys, *payloads] or [operands[0]], dim, len(kept), precedes, from_end=kept.start > 0
    )

    def result(x: Tensor) -> Tensor:
        part = moved[x.value] if x.value in moved else positions.astype(x.dtype)
        return b.pad(part, 0, dim, kept.start, x.shape[dim] - kept.stop)

    return [result(x) if read else x for x, read in zip(operands, is_read, strict=True)]
