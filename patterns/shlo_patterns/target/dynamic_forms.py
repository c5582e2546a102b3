"""The forms of ops on dynamic shapes that a back end may take although it refuses others, or the reverse."""

from collections.abc import Callable

from shlo_patterns.core.attributes import DotDims, edge_padding, integers
from shlo_patterns.core.calls import remembered_facts
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.ops import ELEMENTWISE
from shlo_patterns.core.types import DYNAMIC, Shape, is_tensor, shape_of
from shlo_patterns.core.walking import body_of, producer, terminator_of, values_in, walk
from shlo_patterns.target.barriers import is_fence
from shlo_patterns.target.fence_forms import changing_carries, counter_slot


def _of_dynamic_dot(holds: Callable[[DotDims, Shape, Shape], object]) -> Callable[[Operation], object]:
    def of_op(op: Operation) -> object:
        lhs, rhs = map(shape_of, op.operands)
        return op.name == "stablehlo.dot_general" and DYNAMIC in lhs + rhs and holds(DotDims.from_op(op), lhs, rhs)

    return of_op


def _has_dynamic_rows(dims: DotDims, lhs: Shape, rhs: Shape) -> bool:
    return not dims.lhs_batching and len(lhs) - len(dims.lhs_contracting) > 1 and DYNAMIC in lhs


def _is_unbatched_and_no_matmul(dims: DotDims, lhs: Shape, rhs: Shape) -> bool:
    """A matrix with one row or column counts as a vector, and a static result with a batch of one as unbatched."""
    kept = [size for dim, size in enumerate(lhs) if dim not in dims.lhs_contracting]
    kept += [size for dim, size in enumerate(rhs) if dim not in dims.rhs_contracting]
    if dims.lhs_batching:
        return DYNAMIC not in kept and all(lhs[dim] == 1 for dim in dims.lhs_batching)
    return (len(lhs), len(rhs), len(dims.lhs_contracting)) != (2, 2, 1) or 1 in kept


def _has_only_dynamic_batch(op: Operation) -> bool:
    if op.name != "stablehlo.convolution" or DYNAMIC in shape_of(op.operands[1]):
        return False
    if any(min(amounts) < 0 for amounts in edge_padding(op, 0)):
        return False
    layout = str(op.attributes["dimension_numbers"]).partition("[")[2].partition("]")[0].split(", ")
    dynamic = [name for name, size in zip(layout, shape_of(op.operands[0]), strict=True) if size == DYNAMIC]
    return (
        dynamic == ["b"] and op.attributes["feature_group_count"].value == op.attributes["batch_group_count"].value == 1
    )


def _is_stacked(broadcast: Operation) -> bool:
    source = producer(broadcast.operands[0])
    is_joined = any(use.owner.operation.name == "stablehlo.concatenate" for use in broadcast.result.uses)
    is_computed = source is not None and source.name in ELEMENTWISE and DYNAMIC in shape_of(source.result)
    return is_joined and is_computed and bool(integers(broadcast, "known_nonexpanding_dimensions"))


def packed_places(user: Operation) -> list[int]:
    """The operands of a loop, or of the end of a body or a branch, that change hands without a copy."""
    holder = user.parent if user.name == "stablehlo.return" else user
    if holder.name == "stablehlo.while":
        is_carrier, counter = user == holder or user == terminator_of(body_of(holder, 1)), counter_slot(holder)
        places = [slot for slot in changing_carries(holder) if is_carrier and slot != counter]
    else:
        places = list(range(len(user.operands))) if user != holder else []
    return [place for place in places if is_tensor(user.operands[place]) and not _is_copy(user.operands[place])]


def _is_copy(value: Value) -> bool:
    return (op := producer(value)) is not None and op.name == "stablehlo.select" and is_fence(op)


def _is_packed(op: Operation) -> bool:
    users = [op, *(terminator_of(region.blocks[0]) for region in op.regions)]
    return op.name != "chlo.scan" and _has_dynamic_shapes(op) and any(map(packed_places, users))


def _has_dynamic_shapes(op: Operation) -> bool:
    """Whether the module around an op has a dynamic shape anywhere."""
    while op.parent is not None:
        op = op.parent
    facts = remembered_facts().setdefault(hash(op), {})
    if _has_dynamic_shapes not in facts:
        types = {value.type for inner in walk(op) for value in values_in(inner)}
        facts[_has_dynamic_shapes] = any(not getattr(type_, "has_static_shape", True) for type_ in types)
    return bool(facts[_has_dynamic_shapes])


PACKED_FORMS = ("case.packed", "if.packed", "while.packed")
_PACKED = "in a module with dynamic shapes, whose regions pass on values that may share a buffer", _is_packed

DYNAMIC_FORMS: dict[str, tuple[str, Callable[[Operation], object]]] = {
    **dict.fromkeys(PACKED_FORMS, _PACKED),
    "convolution.dynamic_batch": (
        "without groups or negative padding, whose one dynamic size is the batch",
        _has_only_dynamic_batch,
    ),
    "dot_general.dynamic_rows": (
        "of a dynamic left side with several free dimensions and no batch",
        _of_dynamic_dot(_has_dynamic_rows),
    ),
    "dot_general.dynamic_unbatched": (
        "of a dynamic shape that has no batch and is no product of two matrices",
        _of_dynamic_dot(_is_unbatched_and_no_matmul),
    ),
    "dynamic_broadcast_in_dim.stacked": (
        "between an elementwise op and a concatenation, that says which dimensions do not expand",
        _is_stacked,
    ),
    "scatter.into_dynamic": ("whose operand has a dynamic shape", lambda op: DYNAMIC in shape_of(op.operands[0])),
    "slice.unknown_sizes": (
        "whose type does not state its sizes",
        lambda op: op.name == "stablehlo.slice" and DYNAMIC in shape_of(op.result),
    ),
}
"""For each form: what follows the op's name in a sentence, and whether an op has the form."""
