"""Reads of an operand of dynamic shape, for back ends whose gathers and dynamic slices need a static one."""

from collections.abc import Sequence
from dataclasses import dataclass

from shlo_patterns.analysis.indexing_ops import IndexingOp
from shlo_patterns.analysis.known_values import KnownIndices
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.host import Operation
from shlo_patterns.core.pattern import Contract, Pattern
from shlo_patterns.core.tensor import Size, Tensor
from shlo_patterns.core.types import DYNAMIC, I32, shape_of
from shlo_patterns.emit.dynamic import entry
from shlo_patterns.indexing.forms.rebuild import at_least_32_bits
from shlo_patterns.target.indexing_forms import starts_and_windows
from shlo_patterns.target.target import Target


def _is_too_dynamic(target: Target, op: Operation) -> bool:
    """Whether the op has a dynamic shape that the target does not take. Other illegal forms have plainer fixes."""
    if all(DYNAMIC not in shape_of(value) for value in (op.operands[0], op.result)):
        return False
    return any(
        rule.is_unlisted or rule.trait == "dynamic" or rule.form == "gather.dynamic_operand"
        for rule in target.why_illegal(op)
    )


def _clamped(b: Builder, index: Tensor, last: Size) -> Tensor:
    """An index of any integer type, as an i32 from 0 to `last`."""
    index = at_least_32_bits(index)
    last = last.astype(index.dtype) if isinstance(last, Tensor) else last
    return b.minimum(b.maximum(index, 0), last).astype(I32)


def _window(target: Target, b: Builder, x: Tensor, starts: dict[int, Tensor], sizes: Sequence[Size]) -> Tensor:
    firsts = [_clamped(b, starts[dim], x.size(dim) - size) if dim in starts else 0 for dim, size in enumerate(sizes)]
    limits = [first + size for first, size in zip(firsts, sizes, strict=True)]
    shape = tuple(DYNAMIC if isinstance(size, Tensor) else size for size in sizes)
    bounds = [b.shape_tensor(vector) for vector in (firsts, limits, [1] * x.rank)]
    # A converter that sees by how much the limits exceed the starts makes a dynamic_slice of the op again. If it takes
    # that op, the limits stay in sight: IREE cannot size a kernel by a number that comes from a barrier.
    if any(rule.trait == "dynamic" for rule in target.rules_for("stablehlo.dynamic_slice")):
        [bounds[1]] = b.barrier([bounds[1]])
    return b.op("real_dynamic_slice", [x, *bounds], shape, x.dtype)


def _slice_sizes(b: Builder, x: IndexingOp) -> list[Size]:
    sizes = [x.window(dim) for dim in range(len(x.operand_shape))]
    return [
        entry(b, b.tensor(x.op.operands[2]), dim).astype(I32) if size == DYNAMIC else size
        for dim, size in enumerate(sizes)
    ]


def _known_starts(x: IndexingOp, known: KnownIndices) -> list[int | None]:
    """JAX gives a start of 0 for each dimension that is read whole, and the sizes then do not depend on the indices."""
    starts = (known.component(x.indices, x.numbers.index_vector_dim, at) for at in range(len(x.numbers.index_map)))
    return [None if start is None else start.item() for start in starts]


@dataclass(frozen=True)
class SliceOneWindow(Pattern[Operation]):
    """Read the one window by a real_dynamic_slice."""

    root = ("stablehlo.dynamic_slice", "stablehlo.dynamic_gather", "stablehlo.gather")

    target: Target

    def concerns(self, op: Operation) -> bool:
        if not _is_too_dynamic(self.target, op) or any(map(self.target.lacks, ("real_dynamic_slice", "dynamic_slice"))):
            return False
        if op.name == "stablehlo.dynamic_slice":
            return True
        x = IndexingOp.of(op)
        return all(x.data_shape[axis] == 1 for axis in x.grid) and DYNAMIC not in shape_of(x.indices)

    def rewrite(self, op: Operation, b: Builder) -> list[Tensor]:
        operand = b.tensor(op.operands[0])
        if op.name == "stablehlo.dynamic_slice":
            starts, windows = zip(*starts_and_windows(op), strict=True)
            return [_window(self.target, b, operand, dict(enumerate(map(b.tensor, starts))), windows)]
        x = IndexingOp.of(op)
        vector, sizes = b.tensor(x.indices).reshape([len(x.numbers.index_map)]), _slice_sizes(b, x)
        known = _known_starts(x, KnownIndices())
        offsets = {dim: vector[at] for at, dim in enumerate(x.numbers.index_map) if known[at] != 0}
        window = _window(self.target, b, operand, offsets, sizes)
        size_of = {axis: sizes[dim] for dim, axis in x.window_axes.items()}
        return [window.reshape([size_of.get(axis, 1) for axis in range(len(x.data_shape))])]

    def contract(self, op: Operation) -> Contract:
        known = KnownIndices()
        if op.name != "stablehlo.dynamic_slice":
            _known_starts(IndexingOp.of(op), known)
        return Contract(relies_on=known.relies_on)


@dataclass(frozen=True)
class SelectSlices(Pattern[Operation]):
    """Read the slices by a torch_index_select."""

    root = ("stablehlo.dynamic_gather", "stablehlo.gather")

    target: Target

    def concerns(self, op: Operation) -> bool:
        if not _is_too_dynamic(self.target, op) or self.target.lacks("torch_index_select"):
            return False
        x = IndexingOp.of(op)
        numbers = x.numbers
        takes_slices = len(numbers.index_map) == 1 and list(numbers.collapsed) == list(numbers.index_map)
        return takes_slices and not numbers.batching_dims and 0 not in x.data_shape

    def rewrite(self, op: Operation, b: Builder) -> list[Tensor]:
        x = IndexingOp.of(op)
        operand, indices, [dim] = b.tensor(op.operands[0]), b.tensor(x.indices), x.numbers.index_map
        sizes = _slice_sizes(b, x)
        sizes[dim] = operand.size(dim)
        if any(isinstance(size, Tensor) or size != operand.shape[at] for at, size in enumerate(sizes) if at != dim):
            operand = _window(self.target, b, operand, {}, sizes)
        if not x.has_implicit_vector:
            indices = indices.reshape([n for at, n in enumerate(indices.sizes()) if at != x.numbers.index_vector_dim])
        shape = [*operand.shape[:dim], *indices.shape, *operand.shape[dim + 1 :]]
        operands = [operand, _clamped(b, indices, operand.size(dim) - 1)]
        taken = b.op("torch_index_select", operands, shape, operand.dtype, dim=dim, batch_dims=0)
        order = x.axes_in_operand_order
        return [taken.transpose([order.index(axis) for axis in range(taken.rank)])]
