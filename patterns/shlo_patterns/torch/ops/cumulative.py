"""Running sums and products, which number a mask's true elements and a sequence's positions."""

import dataclasses

import numpy as np

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.host import Operation
from shlo_patterns.core.pattern import Contract
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import DYNAMIC, F32, I32, Array
from shlo_patterns.torch.dialect import torch_name
from shlo_patterns.torch.pattern import AtenPattern, Call, Site
from shlo_patterns.torch.semantics.arrays import along, cast, cast_array, is_narrow_float, size_as, wrap_dim
from shlo_patterns.torch.semantics.places import combiner, identity, subscripted


def running(b: Builder, x: Tensor, dim: int, reduce: str) -> Tensor:
    """An inclusive scan. Each step doubles the length that an element has folded."""
    combine = combiner(reduce, x.dtype)
    if x.shape[dim] != DYNAMIC:
        for step in range(max(x.shape[dim] - 1, 0).bit_length()):
            x = b.elementwise(combine, b.pad(x, identity(reduce, x.dtype), dim, low=2**step, high=-(2**step)), x)
        return x

    def fold_further(step: Tensor, folded: Tensor) -> list[Tensor]:
        earlier = b.iota([folded.size(dim)], 0, I32) - (1 << step)
        joined = b.elementwise(combine, subscripted(b, folded, {dim: earlier}).read(b, folded), folded)
        return [b.select(along(earlier >= 0, folded, [dim]), joined, folded)]

    steps = I32.bits - b.elementwise("count_leading_zeros", size_as(b, x.size(dim)))
    return b.for_loop(steps, [x], fold_further)[0]


class LowerCumulative(AtenPattern):
    """A cumprod, or a cumsum of dynamic shape, in logarithmically many steps."""

    ops = ("cumsum", "cumprod")

    def concerns(self, op: Operation) -> bool:
        return super().concerns(op) and (torch_name(op) == "aten.cumprod" or "?" in str(op.result.type))

    def lower(self, b: Builder, call: Call, x: Tensor, dim: int, dtype: int | None) -> Tensor:
        x = cast(b, x, call.dtype).astype(F32 if is_narrow_float(call.dtype) else call.dtype)
        return running(b, x, wrap_dim(dim, x.rank), call.name.removeprefix("cum")) if x.rank else x

    def compute(self, call: Call, x: Array, dim: int, dtype: int | None) -> Array:
        terms = cast_array(x, call.dtype).astype((F32 if is_narrow_float(call.dtype) else call.dtype).numpy)
        scan = np.cumsum if call.name == "cumsum" else np.cumprod
        return np.asarray(scan(np.atleast_1d(terms), dim, terms.dtype)).reshape(x.shape)

    def contract(self, site: Site) -> Contract:
        return dataclasses.replace(super().contract(site), reorders_floats=True, assumes_finite=True)
