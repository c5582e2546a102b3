"""The forms of ops on dynamic shapes that trouble a converter which infers each shape anew, with symbols for sizes."""

from collections.abc import Callable

from shlo_patterns.analysis.aliases import source_of, uniform_value
from shlo_patterns.core.attributes import DotDims, integers
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.types import DYNAMIC, I32, element_type, shape_of
from shlo_patterns.core.walking import made_by, producer

_BROADCASTING = frozenset(
    f"stablehlo.{name}"
    for name in ["add", "and", "compare", "divide", "maximum", "minimum", "multiply", "or", "subtract", "xor"]
)
REFINING = ("convert", "dot_general", "reduce_window", "slice", "transpose")


def _refines(op: Operation) -> bool:
    """The converter knows no size of a window's result, and of other results not those that it finds dynamic."""
    sizes = shape_of(op.results[0])
    is_known = any if op.name == "stablehlo.reduce_window" else all
    return is_known(size != DYNAMIC for size in sizes) and any(DYNAMIC in shape_of(x) for x in op.operands)


def _stretches(value: Value) -> bool:
    """Whether a value is a broadcast that repeats its operand along a dynamic size, other than that of one constant."""
    op = producer(value)
    if op is None or op.name != "stablehlo.dynamic_broadcast_in_dim":
        return False
    source = shape_of(op.operands[0])
    if source in ((), (1,)) and uniform_value(op.operands[0]) is not None:
        return False
    sizes = dict(zip(integers(op, "broadcast_dimensions"), source, strict=True))
    return any(size == DYNAMIC and sizes.get(dim, 1) == 1 for dim, size in enumerate(shape_of(value)))


def _is_unfilled(broadcast: Operation) -> bool:
    """Such a broadcast keeps sizes of 1, which is right only where an op meets it with a tensor of the full shape."""
    users = (use.owner.operation for use in broadcast.result.uses)
    return _stretches(broadcast.result) and any(
        user.name not in _BROADCASTING or all(map(_stretches, user.operands)) for user in users
    )


def _has_many_dynamic_sizes(dot: Operation) -> bool:
    """A dot is flattened to matrices by reshapes that can each work out one dynamic size, and that is no batch."""
    if dot.name != "stablehlo.dot_general":
        return False
    dims, depth = DotDims.from_op(dot), len(DotDims.from_op(dot).lhs_contracting)
    is_flattened = False
    for operand, batch in zip(dot.operands, (dims.lhs_batching, dims.rhs_batching), strict=True):
        shape = shape_of(operand)
        is_matrix = depth == 1 and len(shape) == len(batch) + 2
        if any(shape[dim] == DYNAMIC for dim in batch) or (shape.count(DYNAMIC) > 1 and not is_matrix):
            return True
        is_flattened |= not is_matrix
    return is_flattened and shape_of(dot.result).count(DYNAMIC) > 1


SYMBOLIC_FORMS: dict[str, tuple[str, Callable[[Operation], object]]] = {
    **{f"{name}.refining": ("of a dynamic shape, whose result has static sizes for it", _refines) for name in REFINING},
    "dot_general.many_dynamic": ("with a dynamic batch, or two dynamic sizes to flatten", _has_many_dynamic_sizes),
    "dynamic_broadcast_in_dim.unfilled": (
        "along a dynamic size, unless only arithmetic with a tensor of that size reads it",
        _is_unfilled,
    ),
    "dynamic_iota.general": (
        "other than a vector of i32",
        lambda op: len(shape_of(op.result)) != 1 or element_type(op.result) != I32,
    ),
    "dynamic_reshape.by_reshaped_sizes": (
        "whose sizes come from a reshape",
        lambda op: made_by(source_of(op.operands[1]), "broadcast_in_dim", "reshape"),
    ),
    "dynamic_update_slice.dynamic_update": (
        "whose update has a dynamic shape",
        lambda op: DYNAMIC in shape_of(op.operands[1]),
    ),
    "gather.dynamic_operand": ("from a dynamic shape", lambda op: DYNAMIC in shape_of(op.operands[0])),
}
"""For each form: what follows the op's name in a sentence, and whether an op has the form."""
