"""The arguments of an ATen op that are known only at run time, as functions of its tensors.

Each takes the builder's tensors or NumPy's arrays. An integer that follows from sizes is not an input of
its own, so the sizes of a replacement follow from those of its inputs, as the interpreter needs.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from shlo_patterns.core.host import Value
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import I64
from shlo_patterns.core.walking import producer
from shlo_patterns.torch.dialect import constant_of, is_torch_tensor, is_value, torch_name

_ARITHMETIC = {
    "aten.add.int": operator.add,
    "aten.sub.int": operator.sub,
    "aten.mul.int": operator.mul,
}
_DEEPEST_FORMULA = 4


@dataclass(frozen=True)
class Formula:
    """`function` of the call's tensors."""

    function: Callable[[Sequence[Any]], Any]


def bound(argument: Any, tensors: Sequence[Any]) -> Any:
    """The value of an argument, for these tensors."""
    if isinstance(argument, list):
        return [bound(element, tensors) for element in argument]
    return argument.function(tensors) if isinstance(argument, Formula) else argument


def follows_from_tensors(value: Value, depth: int = _DEEPEST_FORMULA) -> bool:
    """Whether a value is a constant, a tensor, the number in a 0-d one, or a short formula of sizes."""
    known, op = constant_of(value), producer(value)
    if not is_value(known):
        return True
    if is_torch_tensor(known):
        return depth == _DEEPEST_FORMULA  # Within a formula, `make_valid` could not change the number.
    if op is not None and torch_name(op) == "aten.size.int":
        return not is_value(constant_of(op.operands[1]))
    return (
        op is not None
        and torch_name(op) in _ARITHMETIC
        and depth > 0
        and all(follows_from_tensors(operand, depth - 1) for operand in op.operands)
    )


def detached(argument: Any, inputs: dict[Value, int]) -> Any:
    """An argument without handles into the IR. The tensors that it follows from are numbered in `inputs`."""
    if isinstance(argument, list):
        return [detached(element, inputs) for element in argument]
    if not is_value(argument):
        return argument
    if is_torch_tensor(argument):
        return Formula(operator.itemgetter(inputs.setdefault(argument, len(inputs))))
    operands = [detached(constant_of(operand), inputs) for operand in argument.owner.operands]
    function: Callable[..., Any] = _ARITHMETIC.get(torch_name(argument.owner), _size)
    return Formula(lambda tensors: function(*bound(operands, tensors)))


def _size(x: Any, dim: int) -> Any:
    size = x.size(dim) if isinstance(x, Tensor) else x.shape[dim]
    return size.astype(I64) if isinstance(size, Tensor) else size  # Torch's integers have 64 bits.
