"""`broadcast_in_dim` in a plainer form, or as concatenations."""

from collections.abc import Iterator, Sequence
from functools import partial

from shlo_patterns.core.attributes import integers
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.constants import constant_scalar
from shlo_patterns.core.host import Operation
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import static_shape
from shlo_patterns.emit.layout import arrange
from shlo_patterns.expand.expansion import Expansion, Recipe

_COPIES = 8


class ExpandBroadcast(Expansion):
    root = ("stablehlo.broadcast_in_dim", "stablehlo.dynamic_broadcast_in_dim")

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        static_shape(op.operands[0])
        shape, dims = static_shape(op.result, "result"), integers(op, "broadcast_dimensions")
        if op.name == "stablehlo.dynamic_broadcast_in_dim":
            yield Recipe("a static broadcast", lambda b, x, _: x.broadcast(shape, dims))
        elif (fill := constant_scalar(op.operands[0])) is not None:
            yield Recipe("a constant", lambda b, x: b.full(shape, fill.item(), x.dtype))
        elif self.illegal_forms(op):
            yield Recipe("a broadcast of a transpose", lambda b, x: transposed_first(x, shape, dims))
        yield Recipe("concatenations", partial(_by_concatenation, shape, dims))


def transposed_first(x: Tensor, shape: Sequence[int], dims: Sequence[int]) -> Tensor:
    """`x.broadcast(shape, dims)`, by a broadcast that keeps the order of the dimensions."""
    return x.transpose(sorted(range(x.rank), key=dims.__getitem__)).broadcast(shape, sorted(dims))


def _by_concatenation(shape: tuple[int, ...], dims: tuple[int, ...], b: Builder, x: Tensor, *_: Tensor) -> Tensor:
    sizes = dict(zip(dims, x.shape, strict=True))
    x = arrange(x, sorted(range(x.rank), key=dims.__getitem__), [sizes.get(dim, 1) for dim in range(len(shape))])
    for dim, size in reversed(list(enumerate(shape))):
        while x.shape[dim] < size:
            x = b.concatenate([x] * min(_COPIES, -(-size // x.shape[dim])), dim)
        x = x.slice(dim, 0, size)
    return x
