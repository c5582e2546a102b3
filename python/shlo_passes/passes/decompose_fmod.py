"""The pass `decompose-fmod`."""

from collections.abc import Sequence
from typing import Any, Literal

from shlo_passes.passes.base import Pass
from shlo_passes.passes.options import option
from shlo_passes.passes.registry import register
from shlo_patterns.core.pattern import Pattern
from shlo_patterns.fmod.patterns import remainder_patterns


@register("decompose-fmod")
class DecomposeFmod(Pass):
    """Replaces `stablehlo.remainder` with simpler arithmetic, without a loop."""

    mode: Literal["exact", "fast"] = option(
        "exact", "`exact` matches C's fmod bit for bit; `fast` is x - trunc(x / y) * y, which rounds twice."
    )

    def patterns(self) -> Sequence[Pattern[Any]]:
        return remainder_patterns(self.mode)
