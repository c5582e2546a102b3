"""Which operands of the dynamic ops hold sizes, and so must be known before a program can run."""

from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.types import DYNAMIC, shape_of

SIZE_OPERANDS: dict[str, tuple[int, ...]] = {
    "stablehlo.dynamic_broadcast_in_dim": (1,),
    "stablehlo.dynamic_conv": (2,),
    "stablehlo.dynamic_gather": (2,),
    "stablehlo.dynamic_iota": (0,),
    "stablehlo.dynamic_pad": (2, 3, 4),
    "stablehlo.dynamic_reshape": (1,),
    "stablehlo.real_dynamic_slice": (1, 2, 3),
    "stablehlo.set_dimension_size": (1,),
}


def size_operands(op: Operation) -> list[Value]:
    return [op.operands[number] for number in SIZE_OPERANDS.get(op.name, ())]


def has_dynamic_shape(value: Value) -> bool:
    return hasattr(value.type, "shape") and DYNAMIC in shape_of(value)
