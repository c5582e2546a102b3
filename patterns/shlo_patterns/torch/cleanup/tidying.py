"""Patterns that tidy the StableHLO of torch-mlir. They fold no arithmetic: x + 0 is not x when x is -0."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.constants import constant_scalar
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.pattern import Pattern
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import F64, Array, DType, Shape, element_type, static_shape
from shlo_patterns.torch.semantics.arrays import cast_array


@dataclass(frozen=True)
class Splat:
    number: Array
    shape: Shape
    dtype: DType


class FoldScalarConversion(Pattern[Splat]):
    """A Python number, which arrives in 64 bits, as a constant of the type that it is converted to."""

    root = "stablehlo.convert"

    def match(self, op: Operation) -> Splat:
        number, dtype = constant_scalar(op.operands[0]), element_type(op.result)
        if number is None or element_type(op.operands[0]).is_complex:
            raise Decline("the operand is not one real number")
        if element_type(op.operands[0]) == F64 and dtype.is_integer and not np.isfinite(number):
            raise Decline("the number has no integer value")
        return Splat(cast_array(number, dtype), static_shape(op.result), dtype)

    def rewrite(self, splat: Splat, b: Builder) -> list[Tensor]:
        return [b.full(splat.shape, splat.number.item(), splat.dtype)]


class DropIdentity(Pattern[Value]):
    """A conversion, reshape or broadcast that changes nothing, as its operand."""

    root = ("stablehlo.convert", "stablehlo.reshape", "stablehlo.broadcast_in_dim")

    def match(self, op: Operation) -> Value:
        dims = list(op.attributes["broadcast_dimensions"]) if "broadcast_dimensions" in op.attributes else []
        if op.operands[0].type != op.result.type or dims != sorted(dims):
            raise Decline("it changes its operand")
        return op.operands[0]

    def rewrite(self, operand: Value, b: Builder) -> list[Value]:
        return [operand]


def tidying_patterns() -> list[Pattern[Any]]:
    return [DropIdentity(), FoldScalarConversion()]
