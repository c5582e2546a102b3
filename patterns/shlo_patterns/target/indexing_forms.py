"""The forms of gathers, scatters and dynamic slices that back ends refuse or compute wrongly."""

from collections.abc import Callable

from shlo_patterns.analysis.index_ranges import starts_in_range
from shlo_patterns.analysis.indexing_ops import IndexingOp
from shlo_patterns.analysis.regions import is_assignment, reduction_kind
from shlo_patterns.core.dims import GatherDims, ScatterDims
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.types import DYNAMIC, I32, element_type, shape_of

LOOKUP_DIMS = GatherDims(offset_dims=[2], collapsed_slice_dims=[0], start_index_map=[0], index_vector_dim=2)
ROW_DIMS = ScatterDims(
    update_window_dims=[1], inserted_window_dims=[0], scatter_dims_to_operand_dims=[0], index_vector_dim=1
)


PLAIN_COMBINERS = ("add", "multiply", "minimum", "maximum")


def starts_and_windows(op: Operation) -> list[tuple[Value, int]]:
    """For each dimension of a `dynamic_slice` or a `dynamic_update_slice`, its start and the size of its window."""
    windows = list(op.attributes["slice_sizes"]) if "slice_sizes" in op.attributes else shape_of(op.operands[1])
    return list(zip(list(op.operands)[len(op.operands) - len(windows) :], windows, strict=True))


def _is_lookup(op: Operation) -> bool:
    """Whether a gather is in the embedding form. Its indices must be signed, since back ends misread others."""
    if op.name != "stablehlo.gather" or GatherDims.from_op(op) != LOOKUP_DIMS:
        return False
    table, indices = op.operands
    whole_rows = list(op.attributes["slice_sizes"]) == [1, shape_of(table)[1]]
    return whole_rows and shape_of(indices)[2:] in ((), (1,)) and not element_type(indices).is_unsigned


def _is_row_scatter(op: Operation) -> bool:
    """Whether a scatter is in the row form, which also has signed indices."""
    if op.name != "stablehlo.scatter" or ScatterDims.from_op(op) != ROW_DIMS:
        return False
    table, indices, updates = (op.operands[index] for index in (0, len(op.results), len(op.results) + 1))
    whole_rows = shape_of(updates)[1:] == shape_of(table)[1:] != (DYNAMIC,)
    return whole_rows and shape_of(indices)[1:] in ((), (1,)) and not element_type(indices).is_unsigned


def _may_leave_range(x: IndexingOp) -> bool:
    slices = [
        None if x.has_implicit_vector else (x.numbers.index_vector_dim, i) for i in range(len(x.numbers.index_map))
    ]
    return 0 not in x.data_shape and not all(
        starts_in_range(x.indices, at, x.operands[0], dim, x.window(dim))
        for at, dim in zip(slices, x.numbers.index_map, strict=True)
    )


def _slice_may_leave_range(op: Operation) -> bool:
    if op.name == "stablehlo.real_dynamic_slice":  # This op has no clamp that a back end could forget.
        return False
    return not all(
        starts_in_range(start, None, op.operands[0], dim, window)
        for dim, (start, window) in enumerate(starts_and_windows(op))
    )


def _has_partial_windows(x: IndexingOp) -> bool:
    """Two dynamic sizes count as equal: that is how front ends spell whole rows of a dynamic width."""
    single = [*x.numbers.index_map, *x.numbers.batching_dims]
    return any(x.window(dim) != (1 if dim in single else size) for dim, size in enumerate(x.operand_shape))


def _takes_whole_slices(x: IndexingOp) -> bool:
    return list(x.numbers.collapsed) == sorted(x.numbers.index_map) and not _has_partial_windows(x)


def _is_transposed(x: IndexingOp) -> bool:
    return x.axes_in_operand_order != sorted(x.axes_in_operand_order)


def _is_leading(x: IndexingOp) -> bool:
    """Whether the op is `x[i, j, ...]` for a list of index vectors, as a `scatter_nd` or `gather_nd` is."""
    numbers = x.numbers
    return (
        _takes_whole_slices(x)
        and list(numbers.collapsed) == list(range(len(numbers.collapsed))) != []
        and 0 < numbers.index_vector_dim == len(shape_of(x.indices)) - 1
        and not (numbers.batching_dims or _is_transposed(x))
    )


def _is_take(x: IndexingOp) -> bool:
    """Whether a gather is NumPy's `take`, or reads points of the next dimensions, after any leading batch ones."""
    numbers = x.numbers
    batch, indexed = list(range(len(numbers.batching_dims))), sorted(numbers.index_map)
    if not (_takes_whole_slices(x) and list(numbers.batching_dims) == list(numbers.index_batching_dims) == batch):
        return False
    follow = indexed == list(range(len(batch), len(batch) + len(indexed))) != []
    return len(indexed) == 1 or (follow and 1 not in map(x.window, x.window_axes))


def _has_many_window_dims(x: IndexingOp) -> bool:
    windows = sum(x.window(dim) != 1 for dim in x.numbers.index_map)
    return windows > 0 and len(x.grid) + windows > 4


def _on_numbers(holds: Callable[[IndexingOp], object]) -> Callable[[Operation], object]:
    return lambda op: holds(IndexingOp.of(op))


_OF_BOTH: dict[str, tuple[str, Callable[[IndexingOp], object]]] = {
    "batched": ("with batching dimensions", lambda x: x.numbers.batching_dims),
    "batched_multi_index": (
        "with batching dimensions and several indexed ones",
        lambda x: x.numbers.batching_dims and len(x.numbers.index_map) > 1,
    ),
    "implicit_index_vector": ("whose indices have no dimension for the index vector", lambda x: x.has_implicit_vector),
    "index_vector_not_last": (
        "whose index vector is not the last dimension of its indices",
        lambda x: x.numbers.index_vector_dim < len(shape_of(x.indices)) - 1,
    ),
    "multi_index": ("with several indexed dimensions", lambda x: len(x.numbers.index_map) > 1),
    "non_leading": ("of anything but whole rows or points along the leading dimensions", lambda x: not _is_leading(x)),
    "partial_windows": (
        "whose windows are not just the dimensions without an index, whole",
        lambda x: not _takes_whole_slices(x),
    ),
    "transposed": ("whose windows are not laid out in the order of the operand", _is_transposed),
    "unsorted_dims": (
        "whose indexed dimensions are not in increasing order",
        lambda x: list(x.numbers.index_map) != sorted(x.numbers.index_map),
    ),
}
_NON_I32_STARTS = (
    "whose starts are not i32",
    lambda op: (
        op.name != "stablehlo.real_dynamic_slice"
        and any(element_type(start) != I32 for start, _ in starts_and_windows(op))
    ),
)
_UNPROVEN = "whose indices are not provably in range"

INDEXING_FORMS: dict[str, tuple[str, Callable[[Operation], object]]] = {
    **{
        f"{op}.{name}": (description, _on_numbers(holds))
        for op in ("gather", "scatter")
        for name, (description, holds) in _OF_BOTH.items()
    },
    "dynamic_slice.unclamped": (_UNPROVEN, _slice_may_leave_range),
    "dynamic_update_slice.unclamped": (_UNPROVEN, _slice_may_leave_range),
    "dynamic_slice.non_i32_starts": _NON_I32_STARTS,
    "dynamic_update_slice.non_i32_starts": _NON_I32_STARTS,
    "gather.many_window_dims": (
        "whose index vectors, with one for each element of a window, fill more than four dimensions",
        _on_numbers(_has_many_window_dims),
    ),
    "gather.narrow_indices": (
        "with indices of under 32 bits",
        _on_numbers(lambda x: element_type(x.indices).bits < 32),
    ),
    "gather.non_lookup": (
        "other than one of whole slices of the first dimension",
        _on_numbers(lambda x: list(x.numbers.index_map) != [0] or _has_partial_windows(x)),
    ),
    "gather.non_take": (
        "of anything but whole slices along one dimension, or along the first few, behind leading batch dimensions",
        _on_numbers(lambda x: not _is_take(x)),
    ),
    "gather.non_embedding": ("that is no embedding lookup", lambda op: not _is_lookup(op)),
    "gather.unclamped": (_UNPROVEN, _on_numbers(_may_leave_range)),
    "scatter.combining": ("that does more than assign", lambda op: not is_assignment(op)),
    "scatter.custom_body": (
        "whose body is none of assignment, add, multiply, minimum and maximum",
        lambda op: not is_assignment(op) and reduction_kind(op) not in PLAIN_COMBINERS,
    ),
    "scatter.non_rows": ("that does not write whole rows of a matrix", lambda op: not _is_row_scatter(op)),
    "scatter.out_of_range": (_UNPROVEN, _on_numbers(_may_leave_range)),
    "scatter.variadic": ("of several operands", lambda op: len(op.results) > 1),
}
"""For each form: what follows the op's name in a sentence, and whether an op has the form."""
