"""Brings Torch ops into the forms that the patterns expect. All of it stays in the Torch dialect."""

from collections.abc import Sequence

from shlo_patterns.core.host import Operation, host_of
from shlo_patterns.core.walking import producer, walk
from shlo_patterns.torch.dialect import LIST, constant_of, erase_if_unused, is_value, torch_name
from shlo_patterns.torch.index_put import LowerIndex
from shlo_patterns.torch.pattern import AtenPattern
from shlo_patterns.torch.recovery import SPELLED_OUT, recover_subscript
from shlo_patterns.torch.selections import pad_selection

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
_SCALAR_TYPES = {"!torch.int": "si64", "!torch.float": "f64", "!torch.bool": "i1"}


def drop_assertions(module: Operation) -> None:
    """Erases the checks on sizes and values, since StableHLO cannot raise."""
    for op in _named(module, _ASSERTIONS):
        operands = list(op.operands)
        op.erase()
        erase_if_unused(operands)


def prepare(module: Operation, patterns: Sequence[AtenPattern]) -> None:
    ops = {f"aten.{name}" for pattern in patterns for name in pattern.ops}
    for op in _named(module, [name for name in SPELLED_OUT if name in ops]):
        recover_subscript(op, SPELLED_OUT[torch_name(op)])
    for op in _named(module, [f"aten.{name}" for name in LowerIndex.ops if f"aten.{name}" in ops]):
        pad_selection(op)
    for op in _named(module, sorted(ops)):
        _pass_scalars_as_tensors(op)


def _named(module: Operation, names: Sequence[str]) -> list[Operation]:
    wanted = set(names)
    return [op for op in walk(module) if torch_name(op) in wanted]


def _pass_scalars_as_tensors(op: Operation) -> None:
    """Makes each number that is known only at run time the `item` of a tensor, which a pattern can cast."""
    ir = host_of(op).ir
    for place, operand in enumerate(op.operands):
        source, element = producer(operand), _SCALAR_TYPES.get(str(operand.type))
        if source is not None and torch_name(source) == LIST:
            _pass_scalars_as_tensors(source)
        elif element and is_value(known := constant_of(operand)) and known == operand:
            with op.context, op.location, ir.InsertionPoint(op):
                type_ = ir.Type.parse(f"!torch.vtensor<[],{element}>")
                tensor = ir.Operation.create("torch.prim.NumToTensor.Scalar", [type_], [operand]).result
                op.operands[place] = ir.Operation.create("torch.aten.item", [operand.type], [tensor]).result
