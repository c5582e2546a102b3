"""`map` as elementwise ops."""

from collections.abc import Iterator

from shlo_patterns.core.host import Operation
from shlo_patterns.core.walking import body_of
from shlo_patterns.emit.regions import Lanes, lanewise_ops
from shlo_patterns.expand.expansion import Expansion, Recipe


class ExpandMap(Expansion):
    root = "stablehlo.map"

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        lanewise_ops(body_of(op), "computation")
        yield Recipe("elementwise ops", lambda b, *inputs: Lanes(b, body_of(op), inputs).results)
