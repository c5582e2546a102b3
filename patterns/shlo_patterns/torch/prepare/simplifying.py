"""Keeps from torch-mlir what it cannot lower, or would lower wrongly. All of it stays in the Torch dialect."""

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.driver import Driver
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.pattern import ANY_OP, Pattern
from shlo_patterns.torch.dialect import (
    SCALAR_READS,
    TorchTensorType,
    create,
    dtype_code,
    erase_unused,
    is_torch_tensor,
    ops_named,
    tensor_type,
    torch_name,
)
from shlo_patterns.torch.pattern import apply_unchecked
from shlo_patterns.torch.prepare.variance import narrow_variance

_ASSERTIONS = (
    "aten._assert_async",
    "aten._assert_async.msg",
    "aten._assert_scalar",
    "aten._assert_tensor_metadata",
    "aten.sym_constrain_range",
    "aten.sym_constrain_range_for_size",
    "bind_symbolic_shape",
    "runtime.assert",
)


def simplify(module: Operation, driver: Driver) -> None:
    """Removes dead ops, copies, and the assertions that StableHLO cannot raise, and restates a few other ops."""
    for op in ops_named(module, _ASSERTIONS):
        driver.note_edit("erase assertions", op)
        op.erase()
    erase_unused(module, driver)
    for op in ops_named(module, ["aten.to.dtype"]):
        narrow_variance(op, driver)
    apply_unchecked(driver, module, [DropCopy(), ReadItemByType(), PromoteClamp(), GiveScalarADimension()])


class _Restatement(Pattern[Operation]):
    ops: tuple[str, ...]
    root = ANY_OP

    def concerns(self, op: Operation) -> bool:
        return torch_name(op).removeprefix("aten.") in self.ops

    def match(self, op: Operation) -> Operation:
        return op


class DropCopy(_Restatement):
    """A copy of an immutable tensor as that tensor."""

    ops = ("alias", "detach", "detach_", "lift_fresh", "lift_fresh_copy")

    def concerns(self, op: Operation) -> bool:
        return super().concerns(op) and op.operands[0].type == op.result.type and "vtensor" in str(op.result.type)

    def rewrite(self, op: Operation, b: Builder) -> list[Value]:
        return [op.operands[0]]


class ReadItemByType(_Restatement):
    """item as the op that reads a number of its type."""

    ops = ("item", "_local_scalar_dense")

    def concerns(self, op: Operation) -> bool:
        return super().concerns(op) and str(op.result.type) in SCALAR_READS

    def rewrite(self, op: Operation, b: Builder) -> list[Value]:
        return [create(b, SCALAR_READS[str(op.result.type)], list(op.operands), op.result.type)]


class PromoteClamp(_Restatement):
    """A clamp of operands in the result's type, to which torch-mlir forgets to convert them."""

    ops = ("clamp", "clamp.Tensor", "clamp_max", "clamp_min")

    def concerns(self, op: Operation) -> bool:
        values = [*op.operands, *op.results] if super().concerns(op) else []
        return len({str(x.type).rpartition(",")[2] for x in values if is_torch_tensor(x)}) > 1

    def rewrite(self, op: Operation, b: Builder) -> list[Value]:
        dtype, promoted = tensor_type(op.result).dtype, {}
        for x in filter(is_torch_tensor, op.operands):
            type_ = TorchTensorType(tensor_type(x).shape, dtype).spelled(op.context)
            promoted[x] = create(b, "prims.convert_element_type", [x, dtype_code(b, dtype)], type_)
        return list(b.clone(op, promoted).results)


class GiveScalarADimension(_Restatement):
    """The softmax of a 0-d tensor, which torch-mlir never finishes decomposing, as that of a vector."""

    ops = ("_softmax", "_log_softmax", "softmax.int", "log_softmax.int")

    def concerns(self, op: Operation) -> bool:
        return super().concerns(op) and "<[]," in str(op.result.type)

    def rewrite(self, op: Operation, b: Builder) -> list[Value]:
        x, *options = op.operands
        before, after = (str(value.type).replace("[]", "[1]") for value in (x, op.result))
        result = create(b, torch_name(op), [create(b, "aten.unsqueeze", [x, options[0]], before), *options], after)
        return [create(b, "aten.squeeze.dim", [result, options[0]], op.result.type)]
