"""The ops that take their sizes as operands, as their static twins where the result's shape is known.

Where the shape is not known, a pad becomes concatenations and a reshape becomes a gather.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from shlo_patterns.analysis.known_values import KnownIndices
from shlo_patterns.core.attributes import padding_attribute
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.constants import constant_array
from shlo_patterns.core.dims import GatherDims
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.ops import identity_of
from shlo_patterns.core.pattern import Contract
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import DYNAMIC, I32, Array, shape_of, static_shape
from shlo_patterns.core.walking import own_attributes, producer
from shlo_patterns.emit.dynamic import entry, extended, index_vectors
from shlo_patterns.emit.layout import unravel
from shlo_patterns.emit.lookups import index_select
from shlo_patterns.expand.expansion import Expansion, Recipe, again


def _known(value: Value, role: str) -> Array:
    if (array := constant_array(value)) is None:
        raise Decline(f"its {role} is not constant")
    return array


def _slice(op: Operation, b: Builder, x: Tensor, starts: Tensor, _: Tensor, strides: Tensor) -> Tensor:
    shape, steps = static_shape(op.result), constant_array(strides.value)
    if steps is None:
        for dim, size in enumerate(shape):
            x = index_select(b, x, b.iota([size], 0, starts.dtype) * strides[dim] + starts[dim], dim)
        return x
    spans = [max((size - 1) * int(step) + 1, 0) for size, step in zip(shape, steps, strict=True)]
    window = b.dynamic_slice(x, [starts[dim] for dim in range(x.rank)], spans)
    return window[tuple(slice(None, None, int(step)) for step in steps)]


def _pad(op: Operation, b: Builder, x: Tensor, fill: Tensor, *amounts: Tensor) -> Tensor:
    names = "edge_padding_low", "edge_padding_high", "interior_padding"
    attributes = {name: _known(amount.value, "padding").tolist() for name, amount in zip(names, amounts, strict=True)}
    return b.op("pad", [x, fill], static_shape(op.result), x.dtype, **attributes)


def _is_static_pad(op: Operation) -> bool:
    has_known_amounts = all(constant_array(amounts) is not None for amounts in list(op.operands)[2:])
    return has_known_amounts and DYNAMIC not in shape_of(op.result)


def _convolution(op: Operation, b: Builder, x: Tensor, kernel: Tensor, padding: Tensor) -> Tensor:
    attributes = own_attributes(op) | {"padding": padding_attribute(b, _known(padding.value, "padding").tolist())}
    return b.tensor(b.create("stablehlo.convolution", [x, kernel], [op.result.type], attributes).result)


def _reshape(op: Operation, b: Builder, x: Tensor, _: Tensor) -> Tensor:
    static_shape(x.value)
    return x.reshape(static_shape(op.result))


def _run_time_pad(known: list[list[Any]], b: Builder, x: Tensor, fill: Tensor, *vectors: Tensor) -> Tensor:
    for dim, (*edges, gap) in enumerate(zip(*known, strict=True)):
        low, high = (entry(b, vectors[at], dim).astype(I32) if edge is None else edge for at, edge in enumerate(edges))
        x = extended(b, b.pad(x, fill, dim, interior=gap), fill, dim, low, high)
    return x


def _keeps_long_dims(op: Operation) -> bool:
    """Whether a reshape only adds and drops sizes of 1."""
    x, sizes = op.operands
    olds, news = ([dim for dim, size in enumerate(shape_of(value)) if size != 1] for value in (x, op.result))
    if [shape_of(x)[dim] for dim in olds] != [shape_of(op.result)[dim] for dim in news]:
        return False
    pairs = [(old, new) for old, new in zip(olds, news, strict=True) if shape_of(x)[old] == DYNAMIC]
    # The number of elements decides one dynamic size.
    return sum(_size_read(sizes, new) != (x, old) for old, new in pairs) <= 1


def _size_read(sizes: Value, position: int) -> tuple[Value, int] | None:
    """The tensor and the dimension whose size is one element of a vector."""
    op = producer(sizes)
    if op is None or op.name != "stablehlo.concatenate" or len(op.operands) != shape_of(sizes)[0]:
        return None
    op = producer(op.operands[position])
    while op is not None and op.name in ("stablehlo.convert", "stablehlo.reshape"):
        op = producer(op.operands[0])
    is_size = op is not None and op.name == "stablehlo.get_dimension_size"
    return (op.operands[0], op.attributes["dimension"].value) if op is not None and is_size else None


def _reshape_units(op: Operation, b: Builder, x: Tensor, _: Tensor) -> Tensor:
    if units := [dim for dim, size in enumerate(x.shape) if size == 1]:
        kind = "or" if x.dtype.is_bool else "add" if x.dtype.is_complex else "maximum"
        x = b.reduce(x, kind, identity_of(kind, x.dtype), units)
    shape, sizes = shape_of(op.result), iter(x.sizes())
    long = [dim for dim, size in enumerate(shape) if size != 1]
    return x.broadcast([1 if size == 1 else next(sizes) for size in shape], long)


def _reshape_by_gather(op: Operation, b: Builder, x: Tensor, sizes: Tensor) -> Tensor:
    """Each row of the result is read from the place in the operand that has the same row-major position."""
    grid = [
        entry(b, sizes, dim).astype(I32) if size == DYNAMIC else size for dim, size in enumerate(shape_of(op.result))
    ]
    if not x.rank:
        return x.broadcast(grid)
    # A row that may span two of the operand's is read element by element.
    last = shape_of(op.result)[-1] if grid else DYNAMIC
    has_rows = last > 1 and x.shape[-1] > 0 and x.shape[-1] % last == 0
    grid, width = (grid[:-1], last) if has_rows else (grid, 1)
    position = b.full(grid, 0, I32)
    for dim, size in enumerate(grid):
        position = position * size + b.iota(grid, dim, I32)
    coordinates = unravel(b, position * width if has_rows else position, x.sizes()[1:])
    numbers = GatherDims(
        offset_dims=[len(grid)] * has_rows,
        collapsed_slice_dims=range(x.rank - has_rows),
        start_index_map=range(x.rank),
        index_vector_dim=len(grid),
    )
    indices = index_vectors(b, coordinates) if x.rank > 1 else coordinates[0]
    return numbers.build(b, x, indices, [*[1] * (x.rank - 1), width])


_TWINS: dict[str, Callable[..., Tensor]] = {
    "stablehlo.real_dynamic_slice": _slice,
    "stablehlo.dynamic_pad": _pad,
    "stablehlo.dynamic_conv": _convolution,
    "stablehlo.dynamic_reshape": _reshape,
}


class ExpandDynamicOp(Expansion):
    root = tuple(_TWINS)

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        if "by_reshaped_sizes" in self.illegal_forms(op):
            yield Recipe("itself, by the absolute values of its sizes", lambda b, x, sizes: again(op, b, x, abs(sizes)))
        if op.name == "stablehlo.dynamic_reshape" and DYNAMIC in (*shape_of(op.operands[0]), *shape_of(op.result)):
            if _keeps_long_dims(op):
                yield Recipe("a reduction and a broadcast", partial(_reshape_units, op))
            if 0 in shape_of(op.operands[0]):
                raise Decline("its operand has no element to gather")
            yield Recipe("a gather", partial(_reshape_by_gather, op))
            return
        if op.name == "stablehlo.dynamic_pad" and not _is_static_pad(op):
            known = KnownIndices()
            amounts = [known.entries(vector) for vector in list(op.operands)[2:]]
            if None in amounts[2]:
                raise Decline("its interior padding is not constant")
            yield Recipe(
                "concatenations and slices", partial(_run_time_pad, amounts), Contract(relies_on=known.relies_on)
            )
            return
        static_shape(op.result, "result")
        yield Recipe("an op of static sizes", partial(_TWINS[op.name], op))
