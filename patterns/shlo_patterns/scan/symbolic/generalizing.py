"""Makes one program for any batch out of two that were built for different stand-ins.

The two must be the same, op for op, but for sizes that are in proportion to the stand-ins. So nothing else that was
worked out from a stand-in, such as a constant or a number of ops, gets through.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from shlo_patterns.core.attributes import integers
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.constants import constant_array, constant_scalar
from shlo_patterns.core.dims import GatherDims
from shlo_patterns.core.emitter import Region
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Block, Operation, Type, Value
from shlo_patterns.core.tensor import Size, Tensor, product, shape_from
from shlo_patterns.core.types import DYNAMIC, element_type, shape_of
from shlo_patterns.core.walking import attributes_of
from shlo_patterns.scan.symbolic.symbolic_sizes import is_symbolic

_SIZE_ATTRIBUTES = ("limit_indices", "slice_sizes", "start_indices", "value")


class Unalike(Decline):
    """The two programs differ in more than sizes."""

    def __init__(self) -> None:
        super().__init__("the form of its scan would depend on the size of its batch")


class Batch(NamedTuple):
    size: Size
    stand_ins: tuple[int, int]
    """The two stand-ins: primes that no other batch has, so a ratio of sizes tells which batches are its factors."""


class Generalizer:
    """Copies the first of two blocks, beside its twin. The blocks may use values from outside."""

    def __init__(self, b: Builder, batches: Sequence[Batch]) -> None:
        self._b = b
        self._factors = [some for n in range(len(batches) + 1) for some in itertools.combinations(batches, n)]
        self._twins: dict[Value, Value] = {}
        self._copies: dict[Value, Value] = {}

    def block(self, block: Block, twin: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        if len(block.operations) != len(twin.operations):
            raise Unalike
        self._twins.update(zip(block.arguments, twin.arguments, strict=True))
        self._copies.update(zip(block.arguments, arguments, strict=True))
        *pairs, terminators = ((op.operation, other.operation) for op, other in zip(block, twin, strict=True))
        for op, other in pairs:
            operands = self._operands(op, other)
            self._twins.update(zip(op.results, other.results, strict=True))
            self._copies.update(zip(op.results, self._op(op, other, operands), strict=True))
        return self._operands(*terminators)

    def _operands(self, op: Operation, twin: Operation) -> list[Value]:
        outlines = [(x.name, len(x.results), len(x.regions)) for x in (op, twin)]
        if outlines[0] != outlines[1] or [self._twins.get(x, x) for x in op.operands] != list(twin.operands):
            raise Unalike
        return [self._copies.get(value, value) for value in op.operands]

    def _monomial(self, one: int, other: int) -> tuple[int, Sequence[Batch]]:
        for batches in self._factors:
            first, second = (math.prod(batch.stand_ins[build] for batch in batches) for build in (0, 1))
            if one % first == 0 and one // first * second == other:
                return one // first, batches
        raise Unalike

    def _sizes(self, some: Sequence[int], others: Sequence[int]) -> list[Size]:
        monomials = itertools.starmap(self._monomial, zip(some, others, strict=True))
        return [product([factor, *(batch.size for batch in batches)]) for factor, batches in monomials]

    def _type(self, value: Value, twin: Value) -> Type:
        if value.type == twin.type:
            return value.type
        if (element_type(value), len(shape_of(value))) != (element_type(twin), len(shape_of(twin))):
            raise Unalike
        sizes = zip(shape_of(value), shape_of(twin), strict=True)
        return self._b.type([DYNAMIC if self._monomial(x, y)[1] else x for x, y in sizes], element_type(value))

    def _op(self, op: Operation, twin: Operation, operands: list[Value]) -> Sequence[Value]:
        types = [*map(self._type, op.results, twin.results)]
        attributes, others = attributes_of(op), attributes_of(twin)
        differing = {name for name in attributes if name in others and attributes[name] != others[name]}
        if attributes.keys() != others.keys() or not differing.issubset(_SIZE_ATTRIBUTES):
            raise Unalike
        if op.name == "stablehlo.convert" and operands[0].type == types[0]:
            return operands
        is_sized = differing or types != list(op.results.types) or any(map(is_symbolic, operands))
        if is_sized and (built := self._sized_op(op, twin, operands)) is not None:
            return [built.value]
        if differing or (op.name == "stablehlo.constant" and "value" not in attributes and _bytes(op) != _bytes(twin)):
            raise Unalike
        if not is_sized and not len(op.regions):
            return list(self._b.clone(op, self._copies).results)
        blocks = [(x.blocks[0], y.blocks[0]) for x, y in zip(op.regions, twin.regions, strict=True)]
        regions = [
            Region([*map(self._type, x.arguments, y.arguments)], lambda *values, x=x, y=y: self.block(x, y, values))
            for x, y in blocks
        ]
        return list(self._b.create(op.name, operands, types, attributes, regions).results)

    def _sized_op(self, op: Operation, twin: Operation, operands: list[Value]) -> Tensor | None:
        """For an op that takes its sizes from its type or an attribute, the one that takes them from an operand."""
        b = self._b

        def sizes(attribute: str = "") -> list[Size]:
            return self._sizes(*(integers(x, attribute) if attribute else shape_of(x.result) for x in (op, twin)))

        match op.name.removeprefix("stablehlo."):
            case "constant":
                fill, other = constant_scalar(op.result), constant_scalar(twin.result)
                if fill is None or other is None or fill.tobytes() != other.tobytes():
                    raise Unalike
                return b.constant(fill, element_type(op.result)).broadcast(sizes())
            case "iota":
                return b.iota(sizes(), op.attributes["iota_dimension"].value, element_type(op.result))
            case "broadcast_in_dim":
                return b.tensor(operands[0]).broadcast(sizes(), integers(op, "broadcast_dimensions"))
            case "reshape":
                return b.tensor(operands[0]).reshape(sizes())
            case "slice":
                bounds = [b.shape_tensor(sizes(name)) for name in ("start_indices", "limit_indices", "strides")]
                return _slice(b, b.tensor(operands[0]), bounds, sizes())
            case "dynamic_slice" if DYNAMIC in shape_from(window := sizes()):
                return _dynamic_slice(b, b.tensor(operands[0]), [*map(b.tensor, operands[1:])], window)
            case "gather":
                return GatherDims.from_op(op).build(
                    b, b.tensor(operands[0]), b.tensor(operands[1]), sizes("slice_sizes")
                )
        return None


def _bytes(constant: Operation) -> bytes | None:
    """The bindings cannot hand out the attribute of a complex constant, so its elements are compared."""
    array = constant_array(constant.result)
    return None if array is None else array.tobytes()


def _slice(b: Builder, x: Tensor, bounds: Sequence[Tensor], sizes: Sequence[Size]) -> Tensor:
    return b.op("real_dynamic_slice", [x, *bounds], shape_from(sizes), x.dtype)


def _dynamic_slice(b: Builder, x: Tensor, starts: Sequence[Tensor], sizes: Sequence[Size]) -> Tensor:
    """`real_dynamic_slice` does not clamp. This spelling becomes a `dynamic_slice` again once the sizes are known."""
    corner = b.concatenate([start.reshape([1]) for start in starts], 0)
    whole, window, strides = (b.shape_tensor(each).astype(corner.dtype) for each in (x.sizes(), sizes, [1] * x.rank))
    corner = b.clamp(0, corner, whole - window)
    return _slice(b, x, [corner, corner + window, strides], sizes)
