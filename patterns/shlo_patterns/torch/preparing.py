"""Brings Torch ops into the forms that the patterns and torch-mlir expect. All of it stays in the Torch dialect."""

from collections.abc import Collection, Sequence

from shlo_patterns.core.host import Operation
from shlo_patterns.core.walking import producer, walk
from shlo_patterns.torch.dialect import (
    LIST,
    SCALAR_READS,
    constant_of,
    create_before,
    erase_if_unused,
    is_value,
    replace,
    torch_name,
)
from shlo_patterns.torch.pattern import AtenPattern
from shlo_patterns.torch.recovery import SPELLED_OUT, recover_subscript
from shlo_patterns.torch.selections import READS, pad_selection
from shlo_patterns.torch.variance import narrow_variance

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
_COPIES = ("aten.alias", "aten.detach", "aten.detach_", "aten.lift_fresh", "aten.lift_fresh_copy")
_ELEMENT_TYPES = {"!torch.int": "si64", "!torch.float": "f64", "!torch.bool": "i1"}


def simplify(module: Operation) -> None:
    """Removes what StableHLO has no use for: checks, which it cannot raise, copies of values, and dead ops."""
    for op in _named(module, _ASSERTIONS):
        op.erase()
    erase_if_unused([result for op in walk(module) if torch_name(op) for result in op.results])
    for op in _named(module, _COPIES):
        if op.operands[0].type == op.result.type and str(op.result.type).startswith("!torch.vtensor"):
            replace(op, op.operands[0])
    for op in _named(module, ("aten.item", "aten._local_scalar_dense")):
        if read := SCALAR_READS.get(str(op.result.type)):
            replace(op, create_before(op, read, list(op.operands), op.result.type))
    for op in _named(module, ("aten.to.dtype",)):
        narrow_variance(op)


def prepare(module: Operation, patterns: Sequence[AtenPattern]) -> None:
    """Readies the ops that these patterns lower."""
    ops = {f"aten.{name}": pattern for pattern in patterns for name in pattern.ops}
    for op in _named(module, ops.keys() & SPELLED_OUT):
        recover_subscript(op, SPELLED_OUT[torch_name(op)])
    for op in _named(module, ops.keys() & READS):
        pad_selection(op)
    for op in _named(module, ops):
        if ops[torch_name(op)].concerns(op):
            _read_scalars_from_tensors(op)


def _named(module: Operation, names: Collection[str]) -> list[Operation]:
    return [op for op in walk(module) if torch_name(op) in names]


def _read_scalars_from_tensors(op: Operation) -> None:
    """Passes each number that is known only at run time through a 0-d tensor, which a pattern can cast."""
    for place, operand in enumerate(op.operands):
        source, type_ = producer(operand), str(operand.type)
        if source is not None and torch_name(source) == LIST:
            _read_scalars_from_tensors(source)
        elif type_ in SCALAR_READS and is_value(known := constant_of(operand)) and known == operand:
            tensor_type = f"!torch.vtensor<[],{_ELEMENT_TYPES[type_]}>"
            tensor = create_before(op, "prim.NumToTensor.Scalar", [operand], tensor_type)
            op.operands[place] = create_before(op, SCALAR_READS[type_], [tensor], operand.type)
