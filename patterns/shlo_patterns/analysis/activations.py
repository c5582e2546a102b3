"""Recognizes the softmax and the logistic function where they are spelled out, as JAX and PyTorch spell them."""

import math
from typing import NamedTuple

from shlo_patterns.analysis.regions import reduction_kind
from shlo_patterns.core.attributes import integers
from shlo_patterns.core.constants import constant_scalar
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.types import DYNAMIC, shape_of
from shlo_patterns.core.walking import made_by

_SPREADS = ("broadcast_in_dim", "dynamic_broadcast_in_dim", "dynamic_reshape", "reshape")


class Softmax(NamedTuple):
    """exp(y) / sum(exp(y)), of whose parts nothing else is used. y is x - max(x), or else is any value."""

    exponential: Operation
    dims: tuple[int, ...]
    shift: tuple[Operation, ...]
    """The ops that find max(x)."""

    @property
    def is_along_rows(self) -> bool:
        """Whether it is the softmax that converters fuse into one op."""
        shape = shape_of(self.exponential.result)
        return self.dims == (len(shape) - 1,) and shape[-1] != 1 and DYNAMIC not in shape


def readers(value: Value) -> list[Operation]:
    """The op of each use that reads the elements of a value, and not just its size."""
    users = (use.owner.operation for use in value.uses)
    return [user for user in users if user.name != "stablehlo.get_dimension_size"]


def only_reader(value: Value, *names: str) -> Operation | None:
    users = readers(value)
    return users[0] if len(users) == 1 and users[0].name.removeprefix("stablehlo.") in names else None


def softmax_of(exponential: Operation) -> Softmax | None:
    users = {user.name: user for user in readers(exponential.result)}
    total, divide = users.get("stablehlo.reduce"), users.get("stablehlo.divide")
    if total is None or divide is None or len(readers(exponential.result)) != 2 or reduction_kind(total) != "add":
        return None
    dims = integers(total, "dimensions")
    divisor = _spread_back(divide.operands[1], dims)
    if divisor is None or divisor != total.results[0] or divide.operands[0] != exponential.result:
        return None
    if constant_scalar(total.operands[1]) != 0:
        return None
    return Softmax(exponential, dims, _shift(exponential.operands[0], dims))


def softmax_shifted_by(op: Operation) -> Softmax | None:
    """The softmax of which an op is part of the `shift`."""
    user: Operation | None = op
    while user is not None and user.name != "stablehlo.subtract":
        user = only_reader(user.results[0], *_SPREADS, "maximum", "subtract")
    exponential = None if user is None else only_reader(user.result, "exponential")
    softmax = None if exponential is None else softmax_of(exponential)
    return softmax if softmax and op in softmax.shift else None


def _shift(shifted: Value, dims: tuple[int, ...]) -> tuple[Operation, ...]:
    subtract = made_by(shifted, "subtract")
    greatest = _spread_back(subtract.operands[1], dims) if subtract is not None and len(readers(shifted)) == 1 else None
    if subtract is None or greatest is None:
        return ()
    ops = []
    if (floor := made_by(greatest, "maximum")) is not None:  # JAX takes the maximum with -inf once more.
        others = [operand for operand in floor.operands if constant_scalar(operand) != -math.inf]
        ops, greatest = [floor], others[0] if len(others) == 1 and len(readers(others[0])) == 1 else greatest
    reduce = made_by(greatest, "reduce")
    if reduce is None or reduce.operands[0] != subtract.operands[0] or integers(reduce, "dimensions") != dims:
        return ()
    return (*ops, reduce) if reduction_kind(reduce) == "maximum" else ()


def _spread_back(value: Value, dims: tuple[int, ...]) -> Value | None:
    """The value that has been repeated along `dims`, if nothing else reads it or the steps on the way."""
    shape = shape_of(value)
    places = [dim for dim, size in enumerate(shape) if size != 1 and dim not in dims]
    while (op := made_by(value, *_SPREADS)) is not None and len(readers(value)) == 1:
        value, source = op.operands[0], shape_of(op.operands[0])
        long = [dim for dim, size in enumerate(source) if size != 1]
        if "broadcast" in op.name:
            if [integers(op, "broadcast_dimensions")[dim] for dim in long] != places:
                return None
        elif [source[dim] for dim in long] != [size for size in shape_of(op.result) if size != 1]:
            return None
        places = long
    kept = [size for dim, size in enumerate(shape) if dim not in dims]
    is_reduced = len(kept) == len(shape_of(value)) and all(
        x == y or DYNAMIC in (x, y) for x, y in zip(kept, shape_of(value), strict=True)
    )
    return value if is_reduced and len(readers(value)) == 1 else None


def logistic_argument(divide: Operation) -> tuple[Value, tuple[Operation, ...]] | None:
    """The x of 1 / (1 + exp(-x)), and the ops on the way from it."""
    add = made_by(divide.operands[1], "add")
    if add is None or constant_scalar(divide.operands[0]) != 1:
        return None
    terms = [term for term in add.operands if constant_scalar(term) != 1]
    exponential = made_by(terms[0], "exponential") if len(terms) == 1 else None
    negate = None if exponential is None else made_by(exponential.operands[0], "negate")
    return None if exponential is None or negate is None else (negate.operands[0], (negate, exponential, add))
