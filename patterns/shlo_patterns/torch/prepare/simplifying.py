"""Keeps from torch-mlir what it cannot lower, or would lower wrongly. All of it stays in the Torch dialect."""

import contextlib
from collections.abc import Callable

from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation
from shlo_patterns.core.walking import walk
from shlo_patterns.torch.dialect import (
    SCALAR_READS,
    TensorType,
    create_before,
    dtype_code,
    erase_if_unused,
    is_torch_tensor,
    ops_named,
    replace,
    tensor_type,
    torch_name,
)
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


def simplify(module: Operation) -> None:
    """Removes checks, which StableHLO cannot raise, copies and dead ops, and restates a few other ops."""
    for op in ops_named(module, _ASSERTIONS):
        op.erase()
    erase_if_unused([result for op in walk(module) if torch_name(op) for result in op.results])
    # A restatement erases only ops that come before its own, so the walk stays valid.
    for op in walk(module):
        if restate := _RESTATEMENTS.get(torch_name(op)):
            restate(op)


def _drop_copy(op: Operation) -> None:
    if op.operands[0].type == op.result.type and str(op.result.type).startswith("!torch.vtensor"):
        replace(op, op.operands[0])


def _drop_unsigned_abs(op: Operation) -> None:
    if ",ui" in str(op.result.type):
        _drop_copy(op)


def _read_item_by_type(op: Operation) -> None:
    if read := SCALAR_READS.get(str(op.result.type)):
        replace(op, create_before(op, read, list(op.operands), op.result.type))


def _promote_operands(op: Operation) -> None:
    """torch-mlir forgets type promotion for a clamp."""
    with contextlib.suppress(Decline):
        dtype = tensor_type(op.result).dtype
        for place, operand in enumerate(op.operands):
            if is_torch_tensor(operand) and (type_ := tensor_type(operand)).dtype != dtype:
                promoted = TensorType(type_.shape, dtype).spelled(op.context)
                op.operands[place] = create_before(
                    op, "prims.convert_element_type", [operand, dtype_code(op, dtype)], promoted
                )


def _give_scalar_a_dimension(softmax: Operation) -> None:
    """torch-mlir never finishes decomposing the softmax of a 0-d tensor."""
    x, *options = softmax.operands
    if "<[]," in str(x.type):
        before, after = (str(value.type).replace("[]", "[1]") for value in (x, softmax.result))
        vector = create_before(softmax, "aten.unsqueeze", [x, options[0]], before)
        result = create_before(softmax, torch_name(softmax), [vector, *options], after)
        replace(softmax, create_before(softmax, "aten.squeeze.dim", [result, options[0]], softmax.result.type))


_RESTATEMENTS: dict[str, Callable[[Operation], None]] = {
    f"aten.{name}": restate
    for restate, names in (
        (_drop_copy, ("alias", "detach", "detach_", "lift_fresh", "lift_fresh_copy")),
        (_drop_unsigned_abs, ("abs",)),
        (_read_item_by_type, ("item", "_local_scalar_dense")),
        (_promote_operands, ("clamp", "clamp.Tensor", "clamp_max", "clamp_min")),
        (_give_scalar_a_dimension, ("_softmax", "_log_softmax", "softmax.int", "log_softmax.int")),
        (narrow_variance, ("to.dtype",)),
    )
    for name in names
}
