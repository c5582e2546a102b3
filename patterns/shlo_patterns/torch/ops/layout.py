"""The ops that only move elements: reshapes, transposes, broadcasts, concatenation, padding and rolls."""

from typing import Any

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation
from shlo_patterns.core.tensor import Arithmetic, Size, Tensor, product
from shlo_patterns.core.types import DYNAMIC, I32
from shlo_patterns.torch.dialect import torch_name
from shlo_patterns.torch.pattern import AtenLowering, Call
from shlo_patterns.torch.semantics.arrays import (
    as_size,
    cast,
    expand,
    flatten,
    size_as,
    unsqueezed,
    wrap_dim,
    wrap_dims,
)
from shlo_patterns.torch.semantics.places import subscripted


class LowerReshape(AtenLowering):
    """A view of another shape as a reshape."""

    _WITH_SIZES = ("view", "view_copy", "_unsafe_view", "reshape", "_reshape_copy", "_reshape_alias", "prims.reshape")
    ops = (
        *_WITH_SIZES,
        *("squeeze", "squeeze.dim", "squeeze.dims"),
        *("prims.squeeze", "prims.split_dim", "prims.collapse", "prims.collapse_view"),
    )

    def arguments(self, op: Operation) -> list[Any]:
        return super().arguments(op)[: 2 if torch_name(op).removeprefix("aten.") in self._WITH_SIZES else 1]

    def lower(self, b: Builder, call: Call, x: Tensor, given: list[Size] | None = None) -> Tensor:
        sizes: list[Size] = list(call.shape)
        dynamic = [dim for dim, size in enumerate(call.shape) if size == DYNAMIC]
        if given is not None:
            for dim in dynamic:
                sizes[dim] = as_size(given[dim])
        elif [size for size in x.shape if size != 1] == [size for size in call.shape if size != 1]:
            for dim, size in zip(dynamic, (size for size in x.sizes() if isinstance(size, Tensor)), strict=True):
                sizes[dim] = size
        unknown = [dim for dim, size in enumerate(sizes) if size == DYNAMIC]
        if len(unknown) > 1:
            raise Decline("more than one size of the result is unknown")
        for dim in unknown:
            sizes[dim] = b.divide(size_as(b, product(x.sizes())), product(sizes[:dim] + sizes[dim + 1 :]))
        return x.reshape(sizes)


class LowerUnsqueeze(AtenLowering):
    """unsqueeze as a reshape, or as a broadcast where a size is dynamic."""

    ops = ("unsqueeze",)

    def lower(self, b: Builder, call: Call, x: Tensor, dim: int) -> Tensor:
        return unsqueezed(x, [wrap_dim(dim, x.rank + 1)])


class LowerBitcast(AtenLowering):
    """A view of another element type as a bitcast."""

    ops = ("view.dtype", "prims.view_of_dtype")

    def lower(self, b: Builder, call: Call, x: Tensor, dtype: int) -> Tensor:
        if DYNAMIC in x.shape or any(type_.is_bool or type_.is_complex for type_ in (x.dtype, call.dtype)):
            raise Decline("only real numbers of a static shape can be reinterpreted")
        if call.dtype.bits > x.dtype.bits:
            x = x.reshape([*call.shape, call.dtype.bits // x.dtype.bits])
        return x.bitcast(call.dtype).reshape(call.shape)


class LowerPermute(AtenLowering):
    """A permutation of dimensions as a transpose."""

    ops = ("permute", "prims.transpose", "transpose.int", "t")

    def lower(self, b: Builder, call: Call, x: Tensor, first: list[int] | int = 0, second: int = -1) -> Tensor:
        if isinstance(first, list):
            return x.transpose([wrap_dim(dim, x.rank) for dim in first])
        first, second = wrap_dim(first, x.rank), wrap_dim(second, x.rank)
        return x.transpose([{first: second, second: first}.get(dim, dim) for dim in range(x.rank)])


class LowerExpand(AtenLowering):
    """expand as a broadcast."""

    ops = ("expand", "broadcast_to", "prims.broadcast_in_dim")

    def lower(self, b: Builder, call: Call, x: Tensor, given: list[Size], dims: list[int] | bool = False) -> Tensor:
        sizes = [x.size(dim) if given[dim] == -1 else as_size(given[dim]) for dim in range(-len(given), 0)]
        return expand(b, x, sizes, dims if isinstance(dims, list) else None)


class LowerCat(AtenLowering):
    """cat as a concatenation."""

    ops = ("cat", "prims.cat")

    def lower(self, b: Builder, call: Call, parts: list[Tensor], dim: int) -> Tensor:
        if not isinstance(parts, list):
            raise Decline("the list of tensors is not built in place")
        # PyTorch skips an empty vector, whatever the rank of the others.
        parts = [cast(b, part, call.dtype) for part in parts if part.shape != (0,)]
        return b.concatenate(parts, wrap_dim(dim, len(call.shape)))


class LowerFlip(AtenLowering):
    """flip as a reverse."""

    ops = ("flip", "prims.rev")

    def lower(self, b: Builder, call: Call, x: Tensor, dims: list[int]) -> Tensor:
        return x.reverse(wrap_dims(dims, x.rank))


class LowerPad(AtenLowering):
    """Padding by a constant as stablehlo.pad."""

    ops = ("constant_pad_nd",)

    def lower(self, b: Builder, call: Call, x: Tensor, amounts: list[Size], value: Arithmetic) -> Tensor:
        amounts = [*map(as_size, amounts), *[0] * (2 * x.rank - len(amounts))]
        low, high, interior = amounts[0::2][::-1], amounts[1::2][::-1], [0] * x.rank
        operands = [x, cast(b, value, x.dtype)]
        if any(isinstance(amount, Tensor) for amount in amounts):
            # As vectors of run-time numbers, since an amount may be negative, and a size may not.
            vectors = [b.shape_tensor([size_as(b, amount) for amount in side]) for side in (low, high, interior)]
            return b.op("dynamic_pad", [*operands, *vectors], call.shape, x.dtype)
        sides = {"edge_padding_low": low, "edge_padding_high": high, "interior_padding": interior}
        return b.op("pad", operands, call.shape, x.dtype, **sides)


class LowerRoll(AtenLowering):
    """roll as a concatenation of two slices, or as a gather where a size or a shift is dynamic."""

    ops = ("roll",)

    def lower(self, b: Builder, call: Call, x: Tensor, shifts: list[Size], dims: list[int]) -> Tensor:
        rolled = x if dims and x.rank else flatten(x)
        for shift, dim in zip(shifts, dims or [0], strict=True):
            dim = wrap_dim(dim, rolled.rank)
            size = rolled.size(dim)
            if isinstance(shift, int) and DYNAMIC not in rolled.shape:
                cut = -shift % rolled.shape[dim]
                rolled = b.concatenate([rolled.slice(dim, cut, None), rolled.slice(dim, 0, cut)], dim)
            else:
                sources = b.elementwise("remainder", b.iota([size], 0, I32) - as_size(shift), size)
                rolled = subscripted(b, rolled, {dim: b.select(sources < 0, sources + size, sources)}).read(b, rolled)
        return rolled if dims and x.rank else rolled.reshape(x.sizes())
