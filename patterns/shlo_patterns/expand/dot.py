"""`dot_general` in a plainer form, or as elementwise products and their sum."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from shlo_patterns.core.attributes import DotDims
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation
from shlo_patterns.core.pattern import Contract
from shlo_patterns.core.tensor import Tensor, product
from shlo_patterns.core.types import DYNAMIC, F32, element_type, shape_of, static_shape
from shlo_patterns.core.walking import annotations_of
from shlo_patterns.emit.layout import arrange
from shlo_patterns.expand.expansion import Expansion, Recipe


class ExpandDot(Expansion):
    root = "stablehlo.dot_general"

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        forms = self.illegal_forms(op)
        if "single_term" in forms:
            yield Recipe(
                "a product", partial(_outer, op), Contract(reorders_floats=element_type(op.result).real.is_float)
            )
        elif "unsorted" in forms:
            yield Recipe("a dot of transposes", partial(_with_sorted_dimensions, op))
        elif forms & {"dynamic_rows", "dynamic_unbatched"}:
            yield Recipe("a batched dot", partial(_batched, op))
        elif "mixed" in forms and "algorithm" not in op.attributes:
            dtype, dims = element_type(op.result), DotDims.from_op(op)
            yield Recipe(
                "a dot in the type of its result",
                lambda b, x, y: _dot_like(op, b, x.astype(dtype), y.astype(dtype), dims),
            )
        elif "under_a_unit" in forms and "to_one_element" not in forms and DYNAMIC not in shape_of(op.result):
            yield Recipe("a dot of plain rows behind a barrier", partial(_with_plain_rows, op))
        elif (left := forms - {"of_flattened"}) and left <= {"rotated", "twice_transposed", "variable_weights"}:
            yield Recipe("a dot whose right side is behind a barrier", partial(_with_fenced_rhs, op))
        for operand in () if "to_one_element" in forms else op.operands:  # Only then are the products sure to be few.
            static_shape(operand)
        if "algorithm" in op.attributes:
            raise Decline("it names an algorithm, which rounds in its own way")
        contract = Contract(reorders_floats=element_type(op.result).real.is_float)
        yield Recipe("products and a sum", partial(_sum_of_products, op), contract)


def _with_sorted_dimensions(op: Operation, b: Builder, lhs: Tensor, rhs: Tensor) -> Tensor:
    """The contracting dimensions of each side trade places among themselves, until they ascend."""

    def ascending(x: Tensor, contracting: Sequence[int]) -> Tensor:
        moved = dict(zip(sorted(contracting), contracting, strict=True))
        return x.transpose([moved.get(dim, dim) for dim in range(x.rank)])

    dims = DotDims.from_op(op)
    lhs, rhs = ascending(lhs, dims.lhs_contracting), ascending(rhs, dims.rhs_contracting)
    return _dot_like(op, b, lhs, rhs, DotDims(*dims[:2], sorted(dims.lhs_contracting), sorted(dims.rhs_contracting)))


def _with_plain_rows(op: Operation, b: Builder, lhs: Tensor, rhs: Tensor) -> Tensor:
    """Every batch dimension has size 1, so those of the right side may as well be free."""
    dims = DotDims.from_op(op)
    lhs_free = [dim for dim in range(lhs.rank) if dim not in dims.lhs_contracting]
    rhs_free = [dim for dim in range(rhs.rank) if dim not in dims.rhs_contracting]
    length, columns = math.prod(lhs.shape[dim] for dim in dims.lhs_contracting), [rhs.shape[dim] for dim in rhs_free]
    rows = [lhs.shape[dim] for dim in lhs_free]
    rows = rows if len(rows) == 2 else [math.prod(rows)]  # Without a reshape after it, a bias is still fused.
    [lhs] = b.barrier([arrange(lhs, [*lhs_free, *dims.lhs_contracting], [*rows, length])])
    rhs = arrange(rhs, [*dims.rhs_contracting, *rhs_free], [length, *columns])
    type_, numbers = b.type([*rows, *columns], element_type(op.result)), DotDims([], [], [len(rows)], [0])
    [result] = b.rebuild(op, [lhs, rhs], [type_], dot_dimension_numbers=b.attribute(str(numbers)))
    return result.reshape(shape_of(op.result))


def _with_fenced_rhs(op: Operation, b: Builder, lhs: Tensor, rhs: Tensor) -> Tensor:
    """The right side gets its batch first and its contracting dimensions next, as in a plain product of matrices."""
    dims = DotDims.from_op(op)
    first, count = [*dims.rhs_batching, *dims.rhs_contracting], len(dims.rhs_batching)
    [rhs] = b.barrier([rhs.transpose([*first, *(dim for dim in range(rhs.rank) if dim not in first)])])
    places = list(range(len(first)))
    return _dot_like(op, b, lhs, rhs, DotDims(dims.lhs_batching, places[:count], dims.lhs_contracting, places[count:]))


def _batched(op: Operation, b: Builder, lhs: Tensor, rhs: Tensor) -> Tensor:
    """Both sides get a batch of one. IREE would drop that again if the result is static, so there it is of two."""
    count = 1 if DYNAMIC in shape_of(op.result) else 2
    lhs, rhs = (x.broadcast([count, *x.sizes()]) for x in (lhs, rhs))
    shifted = [[dim + 1 for dim in side] for side in DotDims.from_op(op)]
    dims = DotDims([0, *shifted[0]], [0, *shifted[1]], *shifted[2:])
    type_ = b.type([count, *shape_of(op.result)], element_type(op.result))
    [result] = b.rebuild(op, [lhs, rhs], [type_], dot_dimension_numbers=b.attribute(str(dims)))
    return result.reshape(result.sizes()[1:]) if count == 1 else result[0]


def _outer(op: Operation, b: Builder, lhs: Tensor, rhs: Tensor) -> Tensor:
    """A dot whose contracting dimensions all have size 1. As in XLA, no +0 is added, so a product of -0 stays."""
    dims, dtype = DotDims.from_op(op), element_type(op.result)

    def batch_then_free(x: Tensor, batching: Sequence[int], contracting: Sequence[int]) -> Tensor:
        free = [dim for dim in range(x.rank) if dim not in (*batching, *contracting)]
        x = x.transpose([*batching, *free, *contracting])
        return (x.reshape(x.sizes()[: -len(contracting)]) if contracting else x).astype(dtype)

    lhs = batch_then_free(lhs, dims.lhs_batching, dims.lhs_contracting)
    rhs = batch_then_free(rhs, dims.rhs_batching, dims.rhs_contracting)
    batch = len(dims.lhs_batching)
    sizes = [*lhs.sizes(), *rhs.sizes()[batch:]]
    rhs = rhs.broadcast(sizes, [*range(batch), *range(lhs.rank, len(sizes))])
    return lhs.broadcast(sizes, range(lhs.rank)) * rhs


def _dot_like(op: Operation, b: Builder, lhs: Tensor, rhs: Tensor, dims: DotDims) -> Tensor:
    numbers = b.attribute(str(dims))
    return b.rebuild(op, [lhs, rhs], [op.result.type], **annotations_of(op), dot_dimension_numbers=numbers)[0]


def _sum_of_products(op: Operation, b: Builder, lhs: Tensor, rhs: Tensor) -> Tensor:
    dims, dtype = DotDims.from_op(op), element_type(op.result)
    working = F32 if dtype.is_float and dtype.bits < 32 else dtype

    def batch_free_contracting(x: Tensor, batching: list[int], contracting: list[int]) -> Tensor:
        groups = batching, [dim for dim in range(x.rank) if dim not in (*batching, *contracting)], contracting
        sizes = [product([x.size(dim) for dim in group]) for group in groups]
        return arrange(x, [dim for group in groups for dim in group], sizes).astype(working)

    lhs = batch_free_contracting(lhs, list(dims.lhs_batching), list(dims.lhs_contracting))
    rhs = batch_free_contracting(rhs, list(dims.rhs_batching), list(dims.rhs_contracting))
    shape = [*lhs.sizes()[:2], *rhs.sizes()[1:]]
    products = lhs.broadcast(shape, [0, 1, 3]) * rhs.broadcast(shape, [0, 2, 3])
    return b.reduce(products, "add", 0, [3]).astype(dtype).reshape(static_shape(op.result))
