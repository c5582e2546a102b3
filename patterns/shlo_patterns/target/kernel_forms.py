"""The forms of ops with windows, and of a few others, for which a back end has a right kernel, or lacks one."""

from collections.abc import Callable

from shlo_patterns.analysis.regions import reduction_kind
from shlo_patterns.core.attributes import comparison_direction, edge_padding, integers
from shlo_patterns.core.host import Operation
from shlo_patterns.core.types import element_type, shape_of
from shlo_patterns.core.walking import body_of, has_uses
from shlo_patterns.target.idioms import is_argmax


def _is_index_of_maximum(op: Operation) -> bool:
    return is_argmax(op) and comparison_direction(body_of(op).operations[0]) == "GT" and not has_uses(op.results[0])


def _sliding_dims(op: Operation) -> list[int]:
    """The dimensions in which a window has a size, a stride or padding."""
    sizes = integers(op, "window_dimensions")
    spans = zip(sizes, integers(op, "window_strides", [1] * len(sizes)), edge_padding(op, len(sizes)), strict=True)
    return [dim for dim, (size, stride, padding) in enumerate(spans) if (size, stride, *padding) != (1, 1, 0, 0)]


def _is_dilated(op: Operation, *attributes: str) -> bool:
    return any(factor > 1 for name in attributes for factor in integers(op, name))


def _is_image_pool(op: Operation) -> bool:
    sizes, dims = integers(op, "window_dimensions"), _sliding_dims(op)
    if len(sizes) != 4 or dims not in ([1, 2], [2, 3]) or _is_dilated(op, "window_dilations", "base_dilations"):
        return False
    return all(sizes[dim] > 1 for dim in dims) and reduction_kind(op) in ("add", "maximum")


def _is_running_total(op: Operation) -> bool:
    sizes, dims = integers(op, "window_dimensions"), _sliding_dims(op)
    if len(dims) != 1 or _is_dilated(op, "window_dilations", "base_dilations", "window_strides"):
        return False
    length = shape_of(op.operands[0])[dims[0]]
    is_prefix = (sizes[dims[0]], *edge_padding(op, len(sizes))[dims[0]]) == (length, length - 1, 0)
    return is_prefix and reduction_kind(op) in ("add", "multiply")


def _is_irregular_3d(op: Operation) -> bool:
    is_uneven = any(low != high for low, high in edge_padding(op, 0))
    is_irregular = is_uneven or _is_dilated(op, "lhs_dilation", "rhs_dilation")
    return len(shape_of(op.result)) == 5 and (is_irregular or op.attributes["batch_group_count"].value > 1)


def _has_idle_stride(op: Operation) -> bool:
    counts = list(shape_of(op.results[0]))
    if op.name == "stablehlo.convolution":
        layout = str(op.attributes["dimension_numbers"]).rpartition("[")[2].partition("]")[0].split(", ")
        counts = [counts[layout.index(str(dim))] for dim in range(len(counts) - 2)]
    strides = integers(op, "strides" if op.name == "stablehlo.slice" else "window_strides")
    return any(count == 1 < stride for count, stride in zip(counts, strides, strict=False))


def _rounds_to_bf16(convert: Operation) -> bool:
    old = element_type(convert.operands[0])
    return element_type(convert.result).name == "bf16" and old.bits > 8 and old.name not in ("bf16", "f64")


_IDLE_STRIDE = "with a stride along a dimension that has only one window", _has_idle_stride

KERNEL_FORMS: dict[str, tuple[str, Callable[[Operation], object]]] = {
    "convert.rounding_to_bf16": ("to bf16 that may have to round", _rounds_to_bf16),
    "convolution.idle_stride": _IDLE_STRIDE,
    "convolution.irregular_3d": (
        "in three dimensions, with dilation, uneven padding or batch groups",
        _is_irregular_3d,
    ),
    "reduce.index_of_maximum": ("that is JAX's argmax, and whose maximum goes unused", _is_index_of_maximum),
    "reduce_window.along_last": (
        "that slides along its last dimension",
        lambda op: len(shape_of(op.results[0])) - 1 in _sliding_dims(op),
    ),
    "reduce_window.idle_stride": _IDLE_STRIDE,
    "reduce_window.image_pool": ("that sums or takes maxima over images, without dilation", _is_image_pool),
    "reduce_window.running_total": ("that gives the sum or the product of each prefix", _is_running_total),
    "slice.idle_stride": ("with a stride along a dimension of which it takes one element", _has_idle_stride),
}
"""For each form: what follows the op's name in a sentence, and whether an op has the form."""
