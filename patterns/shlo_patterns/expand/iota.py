"""`iota` as a constant."""

from collections.abc import Iterator

import numpy as np

from shlo_patterns.core.host import Operation
from shlo_patterns.core.types import element_type, static_shape
from shlo_patterns.expand.expansion import Expansion, Recipe


class ExpandIota(Expansion):
    root = ("stablehlo.iota", "stablehlo.dynamic_iota")

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        shape, dtype = static_shape(op.result, "result"), element_type(op.result)
        dim = op.attributes["iota_dimension"].value
        yield Recipe("a constant", lambda b, *_: b.constant(np.arange(shape[dim]), dtype).broadcast(shape, [dim]))
