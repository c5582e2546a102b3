"""Errors that name the ops which a lowering has left, and where they came from."""

from collections.abc import Mapping, Sequence

from shlo_patterns.core.errors import PassError
from shlo_patterns.core.host import Operation
from shlo_patterns.core.remarks import Position, Remark, position_of
from shlo_patterns.core.walking import walk
from shlo_patterns.torch.dialect import OPERATOR, is_torch_tensor, torch_name

_MOST_LISTED = 20
_NO_LOWERING = "neither shlo-passes nor torch-mlir has a lowering for it"
_SCALAR_BRIDGES = (
    "aten.Bool.Tensor",
    "aten.Float.Tensor",
    "aten.Int.Tensor",
    "aten.dim",
    "aten.item",
    "aten.numel",
    "aten.size.int",
    "prim.ListConstruct",
    "vtensor.literal",
)
"""Ops on tensors that are lowered with the scalars, or go when their users do."""


def refuse_torch_ops(module: Operation, pass_name: str) -> None:
    """For a host other than torch-mlir, which cannot cast between Torch's tensors and StableHLO's."""
    reason = f"{pass_name} needs a module of torch-mlir; pass this one as text"
    _refuse([op for op in walk(module) if torch_name(op)][:1], reason)


def require_understood(module: Operation, declined: Sequence[Remark]) -> None:
    """No op may be left that torch-mlir has no definition of."""
    reasons = {remark.position: remark.message for remark in declined}
    _refuse([op for op in walk(module) if op.name == OPERATOR], _NO_LOWERING, reasons)


def require_none(declined: Sequence[Remark]) -> None:
    _fail([(remark.position, remark.op, remark.message) for remark in declined])


def require_lowered(module: Operation) -> None:
    """No Torch op on tensors may be left."""
    left = [op for op in walk(module) if torch_name(op) not in ("", *_SCALAR_BRIDGES)]
    _refuse([op for op in left if any(map(is_torch_tensor, [*op.operands, *op.results]))], _NO_LOWERING)


def require_pure(function: Operation) -> None:
    left = [op for op in walk(function) if not op.name.startswith(("stablehlo.", "func."))]
    _refuse(left[:1], "torch-mlir has lowered an op to it, and StableHLO has no counterpart")


def _refuse(ops: Sequence[Operation], reason: str, reasons: Mapping[Position, str] | None = None) -> None:
    positions = [position_of(op.location) for op in ops]
    names = [f"torch.{torch_name(op)}" if torch_name(op) else op.name for op in ops]
    _fail([(where, name, (reasons or {}).get(where, reason)) for where, name in zip(positions, names, strict=True)])


def _fail(failures: Sequence[tuple[Position, str, str]]) -> None:
    lines = [f"{where}: error: cannot lower {name}: {why}" for where, name, why in dict.fromkeys(failures)]
    if lines:
        more = [f"and {len(lines) - _MOST_LISTED} more"] if len(lines) > _MOST_LISTED else []
        raise PassError("\n".join([*lines[:_MOST_LISTED], *more]))
