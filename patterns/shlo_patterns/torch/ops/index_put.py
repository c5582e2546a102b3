"""The ops that take an index list: `index_put` in all its spellings, and the read `index`."""

from collections.abc import Sequence

import numpy as np

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import BOOL, DYNAMIC, I32, Array
from shlo_patterns.emit.scans import running
from shlo_patterns.torch.pattern import AtenPattern, Call
from shlo_patterns.torch.semantics import references
from shlo_patterns.torch.semantics.arrays import (
    along,
    cast,
    cast_array,
    common_sizes,
    crop,
    expand,
    expand_together,
    flatten,
    size_as,
)
from shlo_patterns.torch.semantics.places import combiner, subscripted
from shlo_patterns.torch.semantics.subscripts import Subscript

Indices = Sequence[Tensor | None]
IndexArrays = Sequence[Array | None]


class LowerIndexPut(AtenPattern):
    """x[indices] = values, or += values, as one scatter; as a select where a mask takes one value throughout."""

    ops = (
        "index_put",
        "index_put.hacked_twin",
        "_index_put_impl",
        "_unsafe_index_put",
        "_unsafe_index_put.hacked_twin",
    )

    def lower(
        self,
        b: Builder,
        call: Call,
        x: Tensor,
        indices: Indices,
        values: Tensor,
        accumulate: bool = False,
        unsafe: bool = False,
    ) -> Tensor:
        subscript, values = Subscript.of(x, indices), cast(b, values, x.dtype)
        leading_ones = next((dim for dim, size in enumerate(values.shape) if size != 1), values.rank)
        axis = subscript.count_axis
        length = values.size(axis) if subscript.masks and values.rank >= -axis else 1
        if length == 1 and len(subscript.masks) == 1 and not subscript.integers:
            return _fill_masked(b, subscript, _without_first(values, leading_ones), accumulate)
        places = subscript.places(b, length)
        values = _without_first(values, min(leading_ones, values.rank - len(places.sizes())))
        return places.write(b, x, values, "sum" if accumulate else None)

    def compute(
        self, call: Call, x: Array, indices: IndexArrays, values: Array, accumulate: bool = False, *_: bool
    ) -> Array:
        key = references.subscript_key(indices)
        return references.write(x, key, cast_array(values, call.dtype), call.dtype, "sum" if accumulate else None)

    def make_valid(self, call: Call, x: Array, indices: IndexArrays, values: Array, *_: bool) -> None:
        references.make_subscript_valid(x, indices, [DYNAMIC if size == 1 else size for size in values.shape])


def _without_first(x: Tensor, dims: int) -> Tensor:
    return x.reshape(x.sizes()[dims:]) if dims > 0 else x


def _fill_masked(b: Builder, subscript: Subscript, values: Tensor, accumulate: bool) -> Tensor:
    x, [(start, mask)] = subscript.x, subscript.masks.items()
    stop = start + mask.rank
    # The selection has one dimension where x has the mask's, and the values have size 1 in it.
    dims = [*range(start + 1), *range(stop, x.rank)]
    if values.rank > len(dims):
        raise Decline(f"values of shape {list(values.shape)} do not broadcast to a selection of rank {len(dims)}")
    filling = expand(b, values, x.sizes(), dims[len(dims) - values.rank :])
    if accumulate:
        filling = b.elementwise(combiner("sum", x.dtype), x, filling)
    return b.select(along(mask, x, range(start, stop)), filling, x)


class LowerIndex(AtenPattern):
    """x[indices] as one gather, with negative indices counted from the end."""

    ops = ("index.Tensor", "index.Tensor_hacked_twin", "_unsafe_index.Tensor")

    def lower(self, b: Builder, call: Call, x: Tensor, indices: Indices) -> Tensor:
        subscript = Subscript.of(x, indices)
        if not subscript.masks:
            return subscript.places(b).read(b, x)
        axis = subscript.count_axis
        if len(call.shape) < -axis:
            raise Decline(f"a result of rank {len(call.shape)} has no dimension for the selected elements")
        length = call.shape[axis]
        selection = subscript.places(b, 1 if length == DYNAMIC else length).read(b, x)
        given = [index.sizes()[-1:] for index in subscript.integers.values()]
        [count] = common_sizes(b, [[subscript.count(b)], *given])
        if length in (1, DYNAMIC):
            sizes = selection.sizes()
            sizes[axis] = count if length == DYNAMIC else 1
            return crop(b, selection, sizes)
        # A static result may be longer than the selection. A single element is repeated, as broadcasting would
        # repeat it. Any other selection is padded with ones, which are safe in whatever arithmetic follows.
        first = crop(b, selection, [1 if d == selection.rank + axis else n for d, n in enumerate(selection.sizes())])
        padding = b.select(b.equal(size_as(b, count), 1), first, 1)
        return b.select(b.iota(selection.sizes(), selection.rank + axis, I32) < count, selection, padding)

    def compute(self, call: Call, x: Array, indices: IndexArrays) -> Array:
        return np.asarray(x[references.subscript_key(indices)])

    def make_valid(self, call: Call, x: Array, indices: IndexArrays) -> None:
        references.make_subscript_valid(x, indices, call.shape)


class LowerPut(AtenPattern):
    """put as a scatter into the flattened tensor."""

    ops = ("put",)

    def lower(
        self, b: Builder, call: Call, x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False
    ) -> Tensor:
        flat = flatten(x)
        places = Subscript.of(flat, [flatten(index)]).places(b)
        return places.write(b, flat, flatten(source), "sum" if accumulate else None).reshape(x.sizes())

    def compute(self, call: Call, x: Array, index: Array, source: Array, accumulate: bool = False) -> Array:
        reduce = "sum" if accumulate else None
        return references.write(x.ravel(), (index.ravel(),), source.ravel(), call.dtype, reduce).reshape(x.shape)

    def make_valid(self, call: Call, x: Array, index: Array, *_: object) -> None:
        references.into_range(index, x.size, negative=True)


class LowerTake(AtenPattern):
    """take as a gather from the flattened tensor."""

    ops = ("take",)

    def lower(self, b: Builder, call: Call, x: Tensor, index: Tensor) -> Tensor:
        flat = flatten(x)
        return Subscript.of(flat, [index]).places(b).read(b, flat)

    def compute(self, call: Call, x: Array, index: Array) -> Array:
        return np.asarray(x.ravel()[index])

    def make_valid(self, call: Call, x: Array, index: Array) -> None:
        references.into_range(index, x.size, negative=True)


class LowerMaskedScatter(AtenPattern):
    """masked_scatter as a select of the source's elements, gathered at the mask's running count."""

    ops = ("masked_scatter",)

    def lower(self, b: Builder, call: Call, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
        x, mask = expand_together(b, [x, mask.astype(BOOL)])
        flat, slots = flatten(source), running(b, flatten(mask).astype(I32), 0, "add") - 1
        return b.select(mask, subscripted(b, flat, {0: slots.reshape(x.sizes())}).read(b, flat), x)

    def compute(self, call: Call, x: Array, mask: Array, source: Array) -> Array:
        result, selected = (array.copy() for array in np.broadcast_arrays(x, mask != 0))
        result[selected] = source.ravel()[np.arange(np.count_nonzero(selected))]
        return result

    def make_valid(self, call: Call, x: Array, mask: Array, source: Array) -> None:
        repeats = np.broadcast(x, mask).size // max(mask.size, 1)
        mask[np.cumsum(mask != 0).reshape(mask.shape) * repeats > source.size] = 0
