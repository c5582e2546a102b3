"""Whether a converter's own folding may bring an op next to a neighbour with which it goes wrong."""

import math
from collections.abc import Callable, Sequence

from shlo_patterns.analysis.aliases import source_of
from shlo_patterns.analysis.facts import Analysis, Inquiry, facts_of
from shlo_patterns.analysis.folding import (
    is_constant,
    is_plain_constant,
    is_uniform_constant,
    may_be_broadcast,
    may_fold,
)
from shlo_patterns.analysis.views import is_invariant
from shlo_patterns.core.attributes import DotDims, integers
from shlo_patterns.core.calls import callee, is_public
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.ops import CHLO_ELEMENTWISE, CONSTANTS, ELEMENTWISE, MOVED_OPERANDS, SPREADS, op_names
from shlo_patterns.core.types import DYNAMIC, element_type, is_tensor, shape_of
from shlo_patterns.core.walking import attributes_of, body_of, has_uses, made_by, producer
from shlo_patterns.target.loop_forms import is_in_branch

TRANSPOSING = op_names("convolution dot_general gather reduce_window transpose")
"""A converter puts transposes of its own after all of these."""
_BARRIER = "stablehlo.optimization_barrier"
_HIGHEST_RANK_OF_DOTS = 5
_IN_A_STATISTIC = frozenset([*ELEMENTWISE, *SPREADS, "stablehlo.reduce"])
_LEVELS_OF_A_STATISTIC = 6
_LEVELS_MERGED = 5


def is_stored(value: Value, user: Operation) -> bool:
    """Whether a kernel will see a value as a constant. A branch gets its constants as arguments."""
    return is_constant(value) and not is_in_branch(user)


def sole_variables(op: Operation) -> list[Value]:
    """The operands of which each may be the only one that is left once the others have folded."""
    operands = list(dict.fromkeys(op.operands))
    variables = [x for x in operands if not may_fold(x)] or [x for x in operands if not is_plain_constant(x)]
    return variables if len(variables) == 1 or all(map(may_fold, variables)) else []


def may_come_from(is_source: Callable[[Operation], object], through: frozenset[str]) -> Analysis[bool]:
    """Whether a value is that of such an op, after ops of the kinds `through` whose other operands are constants."""

    def of_op(op: Operation, value: Value) -> Inquiry[bool]:
        if is_source(op):
            return True
        return op.name in through and any((yield from facts_of(sole_variables(op))))

    return Analysis(of_op, lambda value: False, any)


def may_be_same(x: Value, y: Value, levels: int = _LEVELS_MERGED) -> bool:
    """Equal ops on the same operands are merged."""
    x, y = source_of(x), source_of(y)
    first, second = producer(x), producer(y)
    if first is None or second is None or first == second or not levels:
        return bool(x == y)
    kinds = [(op.name, len(op.operands), value.type, attributes_of(op)) for op, value in ((first, x), (second, y))]
    pairs = zip(first.operands, second.operands, strict=True)
    return kinds[0] == kinds[1] and all(may_be_same(*pair, levels - 1) for pair in pairs)


def permutes_broadcast(transpose: Operation) -> bool:
    """Whether a transpose may reorder the dimensions that a broadcast before it takes from its operand."""
    x, permutation = transpose.operands[0], integers(transpose, "permutation")
    dims: Sequence[int] = range(len(permutation))
    if (broadcast := made_by(x, "broadcast_in_dim")) is not None and not may_be_broadcast(broadcast.operands[0]):
        dims = integers(broadcast, "broadcast_dimensions")
    order = [permutation.index(dim) for dim in dims]
    return order != sorted(order) and may_be_broadcast(x)


def broadcast_operands(op: Operation) -> list[int]:
    return [place for place, operand in enumerate(op.operands) if may_be_broadcast(operand)]


def returned_empty_constants(end: Operation) -> list[int]:
    """The places at which a public function returns a tensor without elements that may be folded to a constant."""
    values = enumerate(end.operands if end.name == "func.return" and is_public(end.parent) else ())
    return [place for place, value in values if is_tensor(value) and 0 in shape_of(value) and may_fold(value)]


def _may_be_transposed(op: Operation, value: Value) -> Inquiry[bool]:
    if op.name in (_BARRIER, "stablehlo.iota", *CONSTANTS) or len(shape_of(value)) < 2:
        return False
    if op.name not in ELEMENTWISE and op.name not in CHLO_ELEMENTWISE:
        # A converter puts its own transposes around convolutions, gathers and more.
        return not is_plain_constant(value)
    for operand in op.operands:
        if (yield operand):
            return True
    return False


may_be_transposed = Analysis(_may_be_transposed, lambda value: False, any)
"""Whether a value may come from a transpose, once a converter has moved those past the elementwise ops."""


def has_constant_before_transpose(op: Operation) -> bool:
    first, second = op.operands
    return may_be_transposed(second) and may_fold(first) and not _is_statistic_of(first, second)


def _is_statistic_of(x: Value, value: Value, levels: int = _LEVELS_OF_A_STATISTIC) -> bool:
    """Whether a value comes from `x` alone and by no transpose, as the maximum and the sum of a softmax do."""
    if value == x or is_uniform_constant(value):
        return True
    if not levels or (op := producer(value)) is None or op.name not in _IN_A_STATISTIC:
        return False
    dims = integers(op, "broadcast_dimensions") if op.name == "stablehlo.broadcast_in_dim" else ()
    return list(dims) == sorted(dims) and all(_is_statistic_of(x, operand, levels - 1) for operand in op.operands)


def side_to_fence(op: Operation) -> list[int]:
    """A broadcast behind a barrier is stored in full, and a constant behind one is not folded into its neighbours."""
    return [0 if may_be_broadcast(op.operands[1]) else 1]


def _may_be_widened(op: Operation, value: Value) -> Inquiry[bool]:
    if op.name == "stablehlo.convert" and element_type(op.operands[0]).is_bool:
        return not element_type(value).is_bool
    if op.name not in MOVED_OPERANDS and op.name not in ELEMENTWISE:
        return False
    return any((yield from facts_of(sole_variables(op))))


_may_be_widened_bool = Analysis(_may_be_widened, lambda value: False, any)


def converted_bools(compare: Operation) -> list[int]:
    """The places of the operands that may be bools in another type, if they are compared with a constant."""
    sides = list(compare.operands)
    if element_type(sides[0]).is_bool:
        return []
    return [place for place in (0, 1) if _may_be_widened_bool(sides[place]) and may_fold(sides[1 - place])]


def bools_in_a_function(op: Operation) -> list[int]:
    """The expansion of a CHLO function compares its operand with constants."""
    return [at for at, x in enumerate(op.operands) if op.name in CHLO_ELEMENTWISE and _may_be_widened_bool(x)]


def _width_under_a_unit(shape: Sequence[int]) -> list[int]:
    """For 1 x n rows above rank 3, the length of a row. A converter takes their product to end at rank 3."""
    return [math.prod(shape[2:])] if len(shape) > 3 and shape[0] == 1 else []


def _awkward_widths(op: Operation, value: Value) -> Inquiry[frozenset[int]]:
    widths = frozenset[int]()
    for x in sole_variables(op) if op.name in MOVED_OPERANDS or op.name in ELEMENTWISE else ():
        shape = shape_of(x)
        # The converter overlooks the transpose of a square matrix, since that changes no size.
        is_awkward = len(shape) > _HIGHEST_RANK_OF_DOTS or (len(shape) > 2 and math.prod(shape[:-1]) == shape[-1])
        widths |= (yield x).union(_width_under_a_unit(shape), shape[-1:] * is_awkward)
    return widths


_widths_before_flattening = Analysis[frozenset[int]](
    _awkward_widths, lambda value: frozenset(), lambda each: frozenset[int]().union(*each)
)
"""The lengths of the rows of the awkward shapes from which a value may have been reshaped."""


def flattened_operands(dot: Operation) -> list[int]:
    """The operands that may be reshapes which a converter undoes, only to fail on the shape that it gets back."""
    if dot.name != "stablehlo.dot_general":
        return []
    if any(shape_of(dot.operands[0])[dim] != 1 for dim in DotDims.from_op(dot).lhs_batching):
        return []
    return [place for place, x in enumerate(dot.operands) if _widths_before_flattening(x).intersection(shape_of(x))]


def has_rows_under_a_unit(dot: Operation) -> bool:
    if dot.name != "stablehlo.dot_general":
        return False
    (batching, _, contracting, _), shape = DotDims.from_op(dot), shape_of(dot.operands[0])
    summed = [shape[dim] for dim in contracting]
    arranged = [*(size for dim, size in enumerate(shape) if dim not in contracting), *summed]
    is_awkward = math.prod(summed) in (*_width_under_a_unit(arranged), *_width_under_a_unit(shape))
    return is_awkward and DYNAMIC not in shape and all(shape[dim] == 1 for dim in batching)


def _moves_first_dimension(op: Operation) -> bool:
    return op.name == "stablehlo.transpose" and len(order := integers(op, "permutation")) > 3 and order[0] != 0


_may_have_new_first_dimension = may_come_from(_moves_first_dimension, ELEMENTWISE.union(MOVED_OPERANDS))


def may_rotate_right_side(dot: Operation) -> bool:
    """Whether a converter may find a transpose of the last two dimensions to the front, and drop it wrongly."""
    if dot.name != "stablehlo.dot_general" or not (batching := DotDims.from_op(dot).rhs_batching):
        return False
    rhs = dot.operands[1]
    return (batching[0] != 0 and len(shape_of(rhs)) > 3) or _may_have_new_first_dimension(rhs)


_may_be_reordered_block = may_come_from(
    lambda op: op.name in TRANSPOSING and len(shape_of(op.results[0])) > 2, ELEMENTWISE.union(MOVED_OPERANDS)
)


def may_transpose_both_sides(dot: Operation) -> bool:
    """Whether a converter may make weights of the right side, and forget that the left one is transposed."""
    if dot.name != "stablehlo.dot_general" or is_plain_constant(dot.operands[1]):
        return False
    (lhs, rhs), (batching, _, contracting, _) = dot.operands, DotDims.from_op(dot)
    if any(shape_of(lhs)[dim] != 1 for dim in batching):
        return False
    is_lhs_moved = len(shape_of(lhs)) - 1 not in contracting or may_be_transposed(lhs)
    return is_lhs_moved and ((len(shape_of(rhs)) > 2 and _reorders_right_side(dot)) or _may_be_reordered_block(rhs))


def _reorders_right_side(dot: Operation) -> bool:
    _, batching, _, contracting = DotDims.from_op(dot)
    return [*batching, *contracting] != list(range(len(batching) + len(contracting)))


def may_square_transposed(dot: Operation) -> bool:
    """Whether both sides of a product of batches may be one transpose, which XNNPACK then reorders for one of them."""
    if dot.name != "stablehlo.dot_general" or not may_be_same(*dot.operands):
        return False
    batching, _, lhs_contracting, rhs_contracting = DotDims.from_op(dot)
    is_reordered = list(batching) != list(range(len(batching))) or may_be_transposed(dot.operands[1])
    return bool(batching) and is_reordered and list(lhs_contracting) != list(rhs_contracting)


def may_be_fully_connected(dot: Operation) -> bool:
    """Whether a converter may take the right side of a dot for the weights of a layer, although it is no constant."""
    rhs = dot.operands[1]
    if dot.name != "stablehlo.dot_general" or not element_type(rhs).is_float or is_stored(rhs, dot):
        return False
    if any(shape_of(rhs)[dim] != 1 for dim in DotDims.from_op(dot).rhs_batching):
        return False
    return _reorders_right_side(dot) or may_be_transposed(rhs)


def has_twin_readers(op: Operation) -> bool:
    """Whether all that read a result are one unary op, several times over, and some of them in a call or a loop."""
    pending, seen, names, is_shared = [op.result], {op.result}, set[str](), False
    for value in pending:
        uses = [(use.owner.operation, use.operand_number) for use in value.uses]
        is_shared |= len(uses) > 1
        for user, place in uses:
            if (aliases := _passed_on_as(user, place)) is not None:
                pending += [alias for alias in aliases if alias not in seen]
                seen.update(aliases)
            elif user.name in ELEMENTWISE and len(user.operands) == 1:
                names.add(user.name)
            else:
                return False
    return is_shared and len(seen) > 1 and len(names) == 1


def _passed_on_as(user: Operation, place: int) -> list[Value] | None:
    """The arguments and results that stand for an operand, if its user does not read its elements itself."""
    if user.name == "func.call" and len(callee(user).regions[0].blocks):
        return [body_of(callee(user)).arguments[place]]
    loop = user.parent if user.name == "stablehlo.return" else user
    if loop.name == "stablehlo.while" and is_invariant(loop, place):
        return [*(body_of(loop, index).arguments[place] for index in (0, 1)), loop.results[place]]
    return [] if user.name == "stablehlo.get_dimension_size" else None


def may_lose_indices(top_k: Operation) -> bool:
    """Whether the values of a `top_k` are used, and its indices may be found to be dead code."""
    values, indices = top_k.results
    users = [use.owner.operation for use in indices.uses]
    are_kept = any(user.name == _BARRIER or (user.name == "func.return" and is_public(user.parent)) for user in users)
    return has_uses(values) and not are_kept
