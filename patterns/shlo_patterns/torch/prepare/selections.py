"""Gives static shapes to a masked read that only feeds a masked write, as in `x[mask] += 1`.

The read is padded to the mask's size. Elementwise ops carry the padding along, and the write drops it.
A read of one element repeats it through the padding, so the masks need not be the same.
"""

import math

from shlo_patterns.core.driver import Driver
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.types import DYNAMIC
from shlo_patterns.core.walking import producer
from shlo_patterns.torch.dialect import LIST, TorchTensorType, is_torch_tensor, operands_if, tensor_type, torch_name
from shlo_patterns.torch.ops.elementwise import LowerConversion, LowerElementwise, LowerPower, LowerWhere
from shlo_patterns.torch.ops.index_put import LowerIndex, LowerIndexPut
from shlo_patterns.torch.ops.remainder import LowerFmod, LowerRemainder
from shlo_patterns.torch.ops.rounded_division import LowerRoundedDivision
from shlo_patterns.torch.semantics.subscripts import is_mask

READS, _WRITES = LowerIndex.names, LowerIndexPut.names
_ELEMENTWISE = frozenset().union(
    *(
        lowering.names
        for lowering in (
            LowerElementwise,
            LowerWhere,
            LowerPower,
            LowerConversion,
            LowerFmod,
            LowerRemainder,
            LowerRoundedDivision,
        )
    )
)


def pad_selection(read: Operation, driver: Driver) -> None:
    """Retypes the result of `read`, and all that shares its dynamic size, if nothing can observe the padding."""
    try:
        selected = _values_sized_like(read)
        around = [op for value in selected for op in (value.owner, *(use.owner for use in value.uses))]
        capacity = max(_capacity(op) for op in around if torch_name(op) in READS | _WRITES)
    except (Decline, ValueError):
        return
    driver.note_edit("pad a masked read", read)
    for value in selected:
        type_ = tensor_type(value)
        shape = tuple(capacity if size == DYNAMIC else size for size in type_.shape)
        value.set_type(TorchTensorType(shape, type_.dtype).spelled(value.context))


def _capacity(op: Operation) -> int:
    """The size of the mask, which must be the only index of a tensor of static shape."""
    [mask] = [tensor_type(entry) for entry in operands_if(op.operands[1], LIST) if is_torch_tensor(entry)]
    if not is_mask(mask.dtype) or DYNAMIC in (*mask.shape, *tensor_type(op.operands[0]).shape):
        raise Decline("the size does not come from a static mask")
    return math.prod(mask.shape)


def _values_sized_like(read: Operation) -> list[Value]:
    pending = [read.result]
    found: dict[Value, None] = {}
    while pending:
        value = pending.pop()
        if value in found:
            continue
        found[value], source = None, producer(value)
        if source is None or tensor_type(value).shape.count(DYNAMIC) != 1:
            raise Decline("a size has another origin")
        if torch_name(source) in _ELEMENTWISE:
            pending += [x for x in source.operands if is_torch_tensor(x) and DYNAMIC in tensor_type(x).shape]
        elif torch_name(source) not in READS:
            raise Decline("a value has another origin")
        for use in value.uses:
            user = use.owner.operation
            if torch_name(user) in _ELEMENTWISE:
                pending.append(user.result)
            elif torch_name(user) not in _WRITES or use.operand_number != 2:
                raise Decline("the padding would be seen")
            elif _count_axis(user) != _dynamic_axis(value):
                raise Decline("the write is laid out otherwise")
    return list(found)


def _dynamic_axis(value: Value) -> int:
    return tensor_type(value).shape[::-1].index(DYNAMIC)


def _count_axis(write: Operation) -> int:
    """The dimension of the values, from the end, that runs over the mask's true elements."""
    entries = operands_if(write.operands[1], LIST)
    [start] = [place for place, entry in enumerate(entries) if is_torch_tensor(entry)]
    return tensor_type(write.operands[0]).rank - start - tensor_type(entries[start]).rank
