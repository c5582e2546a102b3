"""`torch_index_select` as a gather."""

from collections.abc import Iterator

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.dims import GatherDims
from shlo_patterns.core.host import Operation
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import shape_of
from shlo_patterns.expand.expansion import Expansion, Recipe


class ExpandIndexSelect(Expansion):
    root = "stablehlo.torch_index_select"

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        dim, batch = (op.attributes[name].value for name in ("dim", "batch_dims"))
        dim, batch = dim % len(shape_of(op.operands[0])), batch + len(shape_of(op.operands[1])) * (batch < 0)
        yield Recipe("a gather", lambda b, x, indices: index_select(b, x, indices, dim, batch))


def index_select(b: Builder, x: Tensor, indices: Tensor, dim: int, batch: int = 0) -> Tensor:
    """The dimensions of `indices` take the place of `dim`, except for the first `batch`, which the two share."""
    after = dim + indices.rank - batch
    numbers = GatherDims(
        offset_dims=[*range(batch, dim), *range(after, after + x.rank - dim - 1)],
        collapsed_slice_dims=[dim],
        start_index_map=[dim],
        operand_batching_dims=range(batch),
        start_indices_batching_dims=range(batch),
        index_vector_dim=indices.rank,
    )
    return numbers.build(b, x, indices, [1 if axis < batch or axis == dim else x.size(axis) for axis in range(x.rank)])
