"""Finds the 64-bit code that needs all its bits by design, which narrowing would get wrong for ordinary inputs."""

import itertools
from collections.abc import Collection, Iterator

import numpy as np

from shlo_patterns.core.calls import function_named, is_public
from shlo_patterns.core.constants import constant_array
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.ops import CONSTANTS, MOVES
from shlo_patterns.core.types import Array, DType, element_type, is_tensor, shape_of
from shlo_patterns.core.walking import body_of, has_uses, producer, walk
from shlo_patterns.legalize.bridges import is_bridge
from shlo_patterns.retype.rebuilding import Retyped, plain_dtype, short_names

_COPIES = MOVES - {"stablehlo.concatenate", "stablehlo.pad"} | {"stablehlo.dynamic_broadcast_in_dim"}
_ONLY_ORDER = short_names(
    """case clamp compare dynamic_slice dynamic_update_slice gather if maximum minimum real_dynamic_slice reduce
    reduce_window return scatter select select_and_scatter sort while"""
)
"""These compare or copy a limit, so the limit of the narrow type serves them as well."""
_MIXING = ("stablehlo.remainder", "stablehlo.shift_right_arithmetic", "stablehlo.shift_right_logical", "stablehlo.xor")
_SUMS = ("stablehlo.add", "stablehlo.subtract")
_LARGE_FACTOR = 46_341
"""The least number whose square is beyond i32."""
_MAX_DEPTH = 12


def require_fit(retyped: Retyped) -> None:
    """Declines an op on 64-bit integers that is meant to use the upper half."""
    op, name = retyped.op, retyped.name
    if name in ("bitcast_convert", "chlo.mulhi"):
        raise Decline("it needs all 64 bits")
    wide = plain_dtype(op.result.type) if len(op.results) == 1 and is_tensor(op.result) else None
    if wide is None or wide not in retyped.dtypes or not wide.is_integer:
        return
    narrow = retyped.dtypes[wide]
    if name in ("not", "negate") and wide.is_unsigned:
        raise Decline("it sets the upper 32 bits")
    least, most = (name.startswith("shift") and _known_range(op.operands[1])) or (0, 0)
    spreads_the_sign = name == "shift_right_arithmetic" and least >= 63
    if most >= 32 and not spreads_the_sign:
        raise Decline(f"it shifts by {most}, so it needs all 64 bits")
    for number in (name in ("iota", "multiply", "shift_left") and _known_range(op.result)) or ():
        if not narrow.limits[0] <= number <= narrow.limits[1]:
            raise Decline(f"it computes {number}, which does not fit in {narrow}")
    if name == "multiply" and (mixer := _hash_mixer(op)):
        raise Decline(f"a large product goes into {mixer}, as in a hash, so it needs all 64 bits")


def narrowed_elements(constant: Operation, elements: Array, narrow: DType) -> Array:
    """The elements of an integer constant, with the limits of its type moved to those of `narrow`."""
    misfits = elements[(elements < narrow.limits[0]) | (elements > narrow.limits[1])]
    if misfits.size and has_uses(constant.result):
        if len(others := np.setdiff1d(misfits, np.array(element_type(constant.result).limits, elements.dtype))):
            raise Decline(f"{others[0]} does not fit in {narrow}")
        for user in _users(constant.result, through=MOVES | _COPIES):
            if not _only_orders(user):
                raise Decline(f"{misfits[0]} does not fit in {narrow}, and is no mere bound to {user.name}")
    return np.clip(elements, *narrow.limits)


def _only_orders(user: Operation) -> bool:
    if user.name in _SUMS:  # As in select(i < 0, i + n, i), which counts a negative index from the end.
        return all(later.name == "stablehlo.select" for later in _users(user.result, through=()))
    name = user.name.removeprefix("stablehlo.")
    return name in _ONLY_ORDER or (name == "and" and element_type(user.result).is_unsigned)


def _hash_mixer(product: Operation) -> str | None:
    """The op that takes the bits of a product apart, if the product is bound to be large."""
    factors = [_known_range(factor) for factor in product.operands]
    if all(factors):
        return None
    is_large = any(max(map(abs, factor)) >= _LARGE_FACTOR for factor in factors if factor)
    for user in _users(product.result, through=(*_COPIES, *_SUMS)):
        # Residues of a large modulus are large factors.
        modulus = _known_range(user.operands[1]) if user.name == "stablehlo.remainder" else None
        if user.name in _MIXING and (is_large or (modulus and modulus[1] > _LARGE_FACTOR and not any(factors))):
            return str(user.name)
    return None


def _users(value: Value, through: Collection[str]) -> Iterator[Operation]:
    """The ops that read a value, beyond calls, bridges and the ops named in `through`."""
    pending, seen = [value], {value}
    while pending:
        for use in pending.pop().uses:
            user = use.owner.operation
            function = function_named(user.attributes["callee"].value, user) if user.name == "func.call" else None
            if function is not None and len(function.regions[0].blocks):
                onward = body_of(function).arguments[use.operand_number]
            elif user.name in through or _keeps_value(user):
                onward = user.result
            else:
                yield user
                continue
            if onward not in seen:
                seen.add(onward)
                pending.append(onward)


def _keeps_value(op: Operation) -> bool:
    return is_bridge(op) or (op.name == "stablehlo.convert" and op.operands[0].type == op.result.type)


def _known_range(value: Value, depth: int = 0) -> tuple[int, int] | None:
    """The least and greatest element of an integer tensor that is made of constants and iotas."""
    op = producer(value)
    if depth > _MAX_DEPTH or not element_type(value).is_integer or 0 in shape_of(value):
        return None
    if op is None:
        ranges = [_known_range(argument, depth + 4) for argument in _passed_for(value)]
        return _hull([end for ends in ranges if ends for end in ends]) if ranges and all(ranges) else None
    if op.name in CONSTANTS:
        array = constant_array(value)
        few = array if array is None or any(array.strides) else array.flat[:1]
        return None if few is None else (int(few.min()), int(few.max()))
    if op.name == "stablehlo.iota":
        return 0, shape_of(value)[op.attributes["iota_dimension"].value] - 1
    if op.name in _COPIES - {"stablehlo.slice"} or op.name == "stablehlo.convert":
        ends, (low, high) = _known_range(op.operands[0], depth + 1), element_type(value).limits
        return ends if ends and low <= ends[0] and ends[1] <= high else None
    if op.name == "stablehlo.select":  # As in select(y == 0, 1, y), with which JAX guards a divisor.
        ranges = [_known_range(choice, depth + 2) for choice in list(op.operands)[1:]]
        return _hull([end for ends in ranges if ends for end in ends]) if all(ranges) else None
    if op.name in ("stablehlo.multiply", "stablehlo.shift_left"):
        lhs, rhs = (_known_range(operand, depth + 2) for operand in op.operands)
        if lhs and rhs and op.name == "stablehlo.shift_left":
            rhs = (1 << rhs[0], 1 << rhs[1]) if 0 <= rhs[0] <= rhs[1] < 64 else None
        return _hull([x * y for x, y in itertools.product(lhs, rhs)]) if lhs and rhs else None
    return None


def _hull(numbers: list[int]) -> tuple[int, int]:
    return min(numbers), max(numbers)


def _passed_for(argument: Value) -> list[Value]:
    """What the calls of a function pass for one of its arguments."""
    function = argument.owner.owner.operation
    if function.name != "func.func" or is_public(function):
        return []
    name = function.attributes["sym_name"].value
    calls = [op for op in walk(function.parent) if op.name == "func.call" and op.attributes["callee"].value == name]
    return [call.operands[argument.arg_number] for call in calls]
