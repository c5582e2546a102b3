"""Running sums and products."""

import dataclasses

import numpy as np

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.host import Operation
from shlo_patterns.core.pattern import Contract
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import F32, Array
from shlo_patterns.emit.scans import running
from shlo_patterns.torch.dialect import torch_name
from shlo_patterns.torch.pattern import AtenPattern, Call, Site
from shlo_patterns.torch.semantics.arrays import cast, cast_array, is_narrow_float, wrap_dim
from shlo_patterns.torch.semantics.places import combiner


class LowerCumulative(AtenPattern):
    """A cumprod, or a cumsum of dynamic shape, in logarithmically many steps."""

    ops = ("cumsum", "cumprod")

    def concerns(self, op: Operation) -> bool:
        return super().concerns(op) and (torch_name(op) == "aten.cumprod" or "?" in str(op.result.type))

    def lower(self, b: Builder, call: Call, x: Tensor, dim: int, dtype: int | None) -> Tensor:
        x = cast(b, x, call.dtype).astype(F32 if is_narrow_float(call.dtype) else call.dtype)
        return running(b, x, wrap_dim(dim, x.rank), combiner(call.name.removeprefix("cum"), x.dtype)) if x.rank else x

    def compute(self, call: Call, x: Array, dim: int, dtype: int | None) -> Array:
        terms = cast_array(x, call.dtype).astype((F32 if is_narrow_float(call.dtype) else call.dtype).numpy)
        scan = np.cumsum if call.name == "cumsum" else np.cumprod
        return np.asarray(scan(np.atleast_1d(terms), dim, terms.dtype)).reshape(x.shape)

    def contract(self, site: Site) -> Contract:
        return dataclasses.replace(super().contract(site), reorders_floats=True, assumes_finite=True)
