"""Makes each result that the spec leaves open a chosen number.

A position that changes with that number is open, and one that does not is defined, whatever lies
between the op and the function's results. It also keeps the interpreter from dividing by zero.
"""

import math
from dataclasses import dataclass

from shlo_passes.verification.program import ODD_OPEN_VALUE
from shlo_passes.verification.worker.editing import any_of, builder_before, replace_op
from shlo_passes.verification.worker.indexing import Starts, starts_of
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.constants import constant_scalar
from shlo_patterns.core.dims import ScatterDims
from shlo_patterns.core.host import Operation
from shlo_patterns.core.tensor import Scalar, Tensor
from shlo_patterns.core.types import BOOL, F64, I32, DType, element_type, is_tensor, shape_of
from shlo_patterns.core.walking import walk

_PROMISES = ("unique_indices", "indices_are_sorted")


@dataclass
class Openings:
    arithmetic: bool = False
    promises: bool = False


def close_open_results(function: Operation, open_value: int | None) -> Openings:
    """If `open_value` is None, only division by zero is changed, and it gives what XLA gives."""
    found = Openings()
    for op in reversed(walk(function)):
        if op.name in ("stablehlo.divide", "stablehlo.remainder") and _may_be_undefined(op):
            found.arithmetic = True
            _close_division(op, open_value)
        elif op.name == "stablehlo.convert" and open_value is not None and _truncates_floats(op):
            found.arithmetic = True
            _close_conversion(op, open_value)
        elif promises := [name for name in _PROMISES if name in op.attributes and op.attributes[name].value]:
            for name in promises:
                del op.attributes[name]
            if open_value is not None and starts_of(op):
                found.promises = True
                _close_promises(op, promises, open_value)
    return found


def _may_be_undefined(division: Operation) -> bool:
    if not element_type(division.result).is_integer:
        return False
    divisor = constant_scalar(division.operands[1])
    return divisor is None or int(divisor) in (0, -1)


def _truncates_floats(op: Operation) -> bool:
    return is_tensor(op.result) and element_type(op.operands[0]).is_float and element_type(op.result).is_integer


def _close_division(op: Operation, open_value: int | None) -> None:
    b = builder_before(op)
    lhs, rhs = map(b.tensor, op.operands)
    is_zero = b.equal(rhs, 0)
    overflows = is_zero if lhs.dtype.is_unsigned else b.equal(lhs, lhs.dtype.limits[0]) & b.equal(rhs, -1)
    defined = b.reapply(op, [lhs, b.select(is_zero | overflows, 1, rhs)])
    # The least integer over -1 wraps, but the original may not mean it to.
    if open_value not in (None, ODD_OPEN_VALUE):
        is_zero |= overflows
    if open_value is None and op.name == "stablehlo.remainder":
        replace_op(op, [b.select(is_zero, lhs, defined)])
    else:
        replace_op(op, [b.select(is_zero, _in_type(-1 if open_value is None else open_value, lhs.dtype), defined)])


def _close_conversion(op: Operation, open_value: int) -> None:
    b, dtype = builder_before(op), element_type(op.result)
    operand, (low, high) = b.tensor(op.operands[0]), dtype.limits
    wide = operand.astype(F64)
    # No f64 lies between -2^63 - 1 and -2^63.
    fits = (wide >= float(low) if float(low - 1) == low else wide > float(low - 1)) & (wide < float(high + 1))
    replace_op(op, [b.select(fits, operand.astype(dtype), _in_type(open_value, dtype))])


def _close_promises(op: Operation, promises: list[str], open_value: int) -> None:
    b, [starts] = builder_before(op), starts_of(op)
    broken = _repeats(b, op, starts) if "unique_indices" in promises else _descends(b, starts)
    if len(promises) > 1:
        broken |= _descends(b, starts)
    results = b.results(b.clone(op, {}))
    replace_op(op, [b.select(broken, _in_type(open_value, result.dtype), result) for result in results])


def _repeats(b: Builder, scatter: Operation, starts: Starts) -> Tensor:
    """Whether a scatter writes any element twice."""
    zeros = b.full(shape_of(scatter.operands[0]), 0, I32)
    ones = b.full(shape_of(scatter.operands[starts.operand_number + 1]), 1, I32)
    [counts] = ScatterDims.from_op(scatter).build(b, [zeros], b.tensor(starts.value), [ones], lambda x, y: [x + y])
    return any_of(b, counts > 1)


def _descends(b: Builder, starts: Starts) -> Tensor:
    """Whether any index is less than the one before it, comparing coordinates in the operand's order."""
    indices = b.tensor(starts.value)
    batch = [dim for dim in range(indices.rank) if dim != starts.axis]
    count = math.prod(indices.shape[dim] for dim in batch)
    rows = indices.transpose([*batch, starts.axis][: indices.rank]).reshape([count, len(starts.dims)])
    descends = b.full([max(count - 1, 0)], False, BOOL)
    for dim in sorted(starts.dims, reverse=True):
        column = rows[:, starts.dims.index(dim)]
        descends = (column[1:] < column[:-1]) | (b.equal(column[1:], column[:-1]) & descends)
    return any_of(b, descends)


def _in_type(number: int, dtype: DType) -> Scalar:
    if not (dtype.is_integer or dtype.is_bool):
        return float(number % 128)
    low, high = dtype.limits
    return (number - low) % (high - low + 1) + low
