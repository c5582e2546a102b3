"""The quotients that go with `fmod` and `remainder`. torch-mlir divides integers in f64, which loses digits."""

import dataclasses
from typing import Any

import numpy as np

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation
from shlo_patterns.core.tensor import Arithmetic, Scalar, Tensor
from shlo_patterns.core.types import F32, Array
from shlo_patterns.torch.dialect import TorchTensorType, is_constant
from shlo_patterns.torch.ops.remainder import make_divisor_valid, opposes, promoted
from shlo_patterns.torch.pattern import AtenPattern, Call
from shlo_patterns.torch.semantics.arrays import cast, cast_array, floor_divide, is_narrow_float


def _in_working_type(call: Call) -> Call:
    """PyTorch divides half precision by a single number in f32, and does not round that number first."""
    divisor = call.bind(call.inputs)[1] if is_narrow_float(call.dtype) else None
    if divisor is None or any(size != 1 for size in getattr(divisor, "shape", ())):
        return call
    return dataclasses.replace(call, results=[TorchTensorType(call.shape, F32)])


class LowerRoundedDivision(AtenPattern):
    """A division that rounds down or toward zero, without leaving its type."""

    ops = ("div.Tensor_mode", "div.Scalar_mode", "floor_divide", "floor_divide.Scalar")

    def concerns(self, op: Operation) -> bool:
        return super().concerns(op) and not is_constant(op.operands[len(op.operands) - 1], None)

    def lower(self, b: Builder, call: Call, lhs: Arithmetic, rhs: Arithmetic, mode: str = "floor") -> Tensor:
        if mode not in ("floor", "trunc"):
            raise Decline(f"there is no rounding mode {mode!r}")
        lhs, rhs = promoted(b, _in_working_type(call), cast(b, lhs, call.dtype), rhs)
        if call.dtype.is_integer:
            return floor_divide(b, lhs, rhs) if mode == "floor" else b.divide(lhs, rhs)
        plain = lhs / rhs
        if mode == "trunc":
            return b.select(plain < 0, b.elementwise("ceil", plain), b.elementwise("floor", plain))
        # As in Python, the quotient agrees with the remainder: 1 // 0.1 is 9, though 1 / 0.1 is 10.
        rest = b.elementwise("remainder", lhs, rhs)
        nearly_whole = (lhs - rest) / rhs
        nearly_whole = b.select(opposes(b, rest, rhs), nearly_whole - 1, nearly_whole)
        whole = b.elementwise("floor", nearly_whole)
        whole = b.select(nearly_whole - whole > 0.5, whole + 1, whole)
        return b.select(b.equal(rhs, 0), plain, b.select(b.equal(nearly_whole, 0), plain * 0, whole))

    def compute(self, call: Call, lhs: Array | Scalar, rhs: Array | Scalar, mode: str = "floor") -> Array:
        dtype = _in_working_type(call).dtype
        x, y = cast_array(lhs, call.dtype).astype(dtype.numpy), cast_array(rhs, dtype)
        rest = np.fmod(x, y)
        if call.dtype.is_integer:
            return np.asarray((x if mode == "floor" else x - rest) // y)
        if mode == "trunc":
            return np.asarray(np.trunc(x / y))
        quotient = (x - rest) / y - ((rest != 0) & ((rest < 0) != (y < 0))).astype(x.dtype)
        whole = np.floor(quotient) + (quotient - np.floor(quotient) > 0.5).astype(x.dtype)
        return np.asarray(np.where(y == 0, x / y, np.where(quotient == 0, np.copysign(np.zeros_like(x), x / y), whole)))

    def make_valid(self, call: Call, lhs: Array | Scalar, rhs: Array | Scalar, *_: Any) -> None:
        make_divisor_valid(call, rhs)
        if call.dtype.kind == "signed" and isinstance(lhs, np.ndarray):
            lhs[lhs == call.dtype.limits[0]] = 0  # Its quotient by -1 overflows.
