"""The ops that take their sizes as operands, as their static twins where the result's shape is known."""

from collections.abc import Callable, Iterator
from functools import partial

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.constants import constant_array, dense_attribute
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import I64, Array, static_shape
from shlo_patterns.core.walking import attribute_names
from shlo_patterns.expand.expansion import Expansion, Recipe
from shlo_patterns.expand.index_select import index_select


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


def _convolution(op: Operation, b: Builder, x: Tensor, kernel: Tensor, padding: Tensor) -> Tensor:
    attributes = {name: op.attributes[name] for name in attribute_names(op) if "." not in name}
    attributes["padding"] = dense_attribute(
        _known(padding.value, "padding").astype(I64.numpy), b.type(padding.shape, I64)
    )
    return b.tensor(b.create("stablehlo.convolution", [x, kernel], [op.result.type], attributes).result)


def _reshape(op: Operation, b: Builder, x: Tensor, _: Tensor) -> Tensor:
    static_shape(x.value)
    return x.reshape(static_shape(op.result))


_TWINS: dict[str, Callable[..., Tensor]] = {
    "stablehlo.real_dynamic_slice": _slice,
    "stablehlo.dynamic_pad": _pad,
    "stablehlo.dynamic_conv": _convolution,
    "stablehlo.dynamic_reshape": _reshape,
}


class ExpandDynamicOp(Expansion):
    root = tuple(_TWINS)

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        static_shape(op.result, "result")
        yield Recipe("an op of static sizes", partial(_TWINS[op.name], op))
