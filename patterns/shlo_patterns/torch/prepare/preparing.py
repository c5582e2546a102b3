"""Brings Torch ops into the forms that the patterns expect. All of it stays in the Torch dialect."""

from collections.abc import Sequence

from shlo_patterns.core.host import Operation
from shlo_patterns.core.walking import producer
from shlo_patterns.torch.arguments import follows_from_tensors
from shlo_patterns.torch.dialect import (
    LIST,
    SCALAR_READS,
    create_before,
    ops_named,
    torch_name,
)
from shlo_patterns.torch.pattern import AtenPattern
from shlo_patterns.torch.prepare.recovery import SPELLED_OUT, recover_subscript
from shlo_patterns.torch.prepare.selections import READS, pad_selection

_ELEMENT_TYPES = {"!torch.int": "si64", "!torch.float": "f64"}


def prepare(module: Operation, patterns: Sequence[AtenPattern]) -> None:
    """Readies the ops that these patterns lower."""
    ops = {f"aten.{name}": pattern for pattern in patterns for name in pattern.ops}
    for op in ops_named(module, ops.keys() & SPELLED_OUT):
        recover_subscript(op, SPELLED_OUT[torch_name(op)])
    for op in ops_named(module, ops.keys() & READS):
        pad_selection(op)
    for op in ops_named(module, ops):
        if ops[torch_name(op)].concerns(op):
            _read_scalars_from_tensors(op)


def _read_scalars_from_tensors(op: Operation) -> None:
    """Passes each run-time number that does not follow from sizes through a 0-d tensor, which a pattern can cast."""
    for place, operand in enumerate(op.operands):
        source, type_ = producer(operand), str(operand.type)
        if source is not None and torch_name(source) == LIST:
            _read_scalars_from_tensors(source)
        elif type_ in _ELEMENT_TYPES and not follows_from_tensors(operand):
            holder = f"!torch.vtensor<[],{_ELEMENT_TYPES[type_]}>"
            tensor = create_before(op, "prim.NumToTensor.Scalar", [operand], holder)
            op.operands[place] = create_before(op, SCALAR_READS[type_], [tensor], operand.type)
