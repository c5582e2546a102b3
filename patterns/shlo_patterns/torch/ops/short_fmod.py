"""`fmod` by the short formula, for those who stay in the Torch dialect."""

from dataclasses import dataclass

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.pattern import Pattern
from shlo_patterns.torch.dialect import tensor_type


@dataclass(frozen=True)
class ExpandTorchFmod(Pattern[Operation]):
    """fmod(x, y) -> x - trunc(x / y) * y, in the Torch dialect."""

    root = ("torch.aten.fmod.Tensor", "torch.aten.fmod.Scalar")

    floats_may_round: bool

    def match(self, op: Operation) -> Operation:
        dtype = tensor_type(op.result).dtype
        if not (dtype.is_integer or dtype.is_float):
            raise Decline(f"PyTorch has no fmod of {dtype}")
        if dtype.is_float and not self.floats_may_round:
            raise Decline("the Torch dialect has no exact form for floats: use mode=fast, or torch-to-stablehlo first")
        return op

    def rewrite(self, op: Operation, b: Builder) -> list[Value]:
        def aten(name: str, *operands: Value) -> Value:
            return b.create(f"torch.aten.{name}", operands, [op.result.type]).result

        def constant(kind: str, value: object) -> Value:
            type_ = b.ir.Type.parse(f"!torch.{kind}", op.context)
            return b.create(f"torch.constant.{kind}", [], [type_], {"value": value}).result

        (x, y), overload = op.operands, op.name.rpartition(".")[2]
        if tensor_type(op.result).dtype.is_integer:
            quotient = aten(f"div.{overload}_mode", x, y, constant("str", b.attribute('"trunc"')))
        else:
            quotient = aten("trunc", aten(f"div.{overload}", x, y))
        return [aten("sub.Tensor", x, aten(f"mul.{overload}", quotient, y), constant("int", 1))]
