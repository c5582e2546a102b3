"""The pass `decompose-fmod`."""

from collections.abc import Sequence
from typing import Any, Literal

from shlo_passes.pipeline.base import Pass
from shlo_passes.pipeline.options import option
from shlo_passes.pipeline.registry import register
from shlo_patterns.core.pattern import Pattern
from shlo_patterns.fmod.patterns import remainder_patterns
from shlo_patterns.torch.ops.short_fmod import ExpandTorchFmod


@register("decompose-fmod")
class DecomposeFmod(Pass):
    """Replaces `stablehlo.remainder` with simpler arithmetic, without a loop.

    In a Torch-dialect module, `torch.aten.fmod` becomes `div`, `trunc`, `mul` and `sub` of that dialect:
    on integers in either mode, and on floats with `mode=fast`.
    """

    mode: Literal["exact", "fast"] = option(
        "exact", "`exact` matches C's fmod bit for bit; `fast` is x - trunc(x / y) * y, which rounds twice."
    )

    def patterns(self) -> Sequence[Pattern[Any]]:
        return [*remainder_patterns(self.mode), ExpandTorchFmod(floats_may_round=self.mode == "fast")]
