"""Takes a variance back to f32. torch-mlir computes each one in f64, that of a layer norm too."""

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.driver import Driver
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation, Value, host_of
from shlo_patterns.core.types import F32, F64
from shlo_patterns.torch.dialect import TorchTensorType, dtype_code, is_torch_tensor, tensor_type, torch_name

_SUM = ("aten.sum.dim_IntList", "aten.sum")
_DIVIDE = ("aten.div.Scalar",)
_STEPS = (_SUM, _DIVIDE, ("aten.sub.Tensor",), ("aten.mul.Tensor",), _SUM, _DIVIDE)
"""The mean, then the mean of the squared deviations. A step is missing where it would change nothing."""


def narrow_variance(widening: Operation, driver: Driver) -> None:
    """Retypes the ops after a conversion to f64, if they compute a variance and convert it back."""
    try:
        if tensor_type(widening.result).dtype != F64 or not tensor_type(widening.operands[0]).dtype.is_float:
            return
        values = _variance_steps(widening.result)
    except Decline:
        return
    driver.note_edit("narrow a variance to f32", widening)
    widening.operands[1] = dtype_code(Builder(host_of(widening).ir.InsertionPoint(widening), widening.location), F32)
    for value in values:
        value.set_type(TorchTensorType(tensor_type(value).shape, F32).spelled(value.context))


def _variance_steps(wide: Value) -> list[Value]:
    values = [wide]
    for names in _STEPS:
        users = [user for user in _users(values[-1]) if torch_name(user) in names]
        if users:
            values.append(users[0].result)
        elif names not in (_SUM, _DIVIDE):
            raise Decline("this is no variance")
    for value in values[1:]:
        if any(is_torch_tensor(operand) and operand not in values for operand in value.owner.operands):
            raise Decline("another tensor takes part")
    for user in (user for value in values for user in _users(value)):
        narrows = torch_name(user) == "aten.to.dtype" and user.operands[0] == values[-1]
        if narrows and tensor_type(user.result).dtype != F64:
            continue
        if torch_name(user) != "aten.size.int" and not (len(user.results) == 1 and user.result in values):
            raise Decline("the program asks for f64")
    return values


def _users(value: Value) -> list[Operation]:
    return [use.owner.operation for use in value.uses]
