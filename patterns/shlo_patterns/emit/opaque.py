"""Copies that no compiler can fold away: selects on a truth that it cannot know, and sums with a hidden 0."""

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import BOOL, DYNAMIC, I64


def opaque_truth(b: Builder, *after: Tensor) -> Tensor:
    """True, from a barrier that waits until some tensors have been computed."""
    return b.barrier([b.constant(True, BOOL), *(static_witness(b, x) for x in after)])[0]


def static_witness(b: Builder, x: Tensor) -> Tensor:
    """A tensor that cannot be computed before `x`, and has the static shape that a barrier needs."""
    return b.reduce(x.astype(BOOL), "or", False, range(x.rank)) if DYNAMIC in x.shape else x


def with_opaque_sizes(b: Builder, x: Tensor) -> Tensor:
    """`x`, with dynamic sizes that a compiler cannot tell to be those of any other tensor."""
    if DYNAMIC not in x.shape:
        return x
    # They are 64 bits wide, or `get_dimension_size` would give them back unchanged.
    starts, sizes, steps = (b.shape_tensor(vector).astype(I64) for vector in ([0] * x.rank, x.sizes(), [1] * x.rank))
    return b.op("real_dynamic_slice", [x, starts, *b.barrier([sizes]), steps], x.shape, x.dtype)


def opaque_copy(b: Builder, x: Tensor, truth: Tensor) -> Tensor:
    """`x` in memory of its own."""
    return b.op("select", [truth, x, ~x if x.dtype.is_bool else -x], x.shape, x.dtype)


def plus_opaque_zero(b: Builder, x: Tensor) -> Tensor:
    """`x`, such that every kernel which computes it reads a buffer. A -0 changes no float."""
    [zero] = b.barrier([b.constant(-0.0 if x.dtype.is_float else 0, x.dtype)])
    return b.elementwise("xor" if x.dtype.is_bool else "add", x, zero)
