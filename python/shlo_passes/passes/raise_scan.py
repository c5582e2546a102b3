"""The pass `raise-scan`."""

from collections.abc import Sequence
from typing import Any

from shlo_passes.pipeline.base import Pass
from shlo_passes.pipeline.options import option
from shlo_passes.pipeline.registry import register
from shlo_patterns.core.pattern import Pattern
from shlo_patterns.scan.options import Device, FormOption, ScanOptions
from shlo_patterns.scan.patterns import scan_patterns


@register("raise-scan")
class RaiseScan(Pass):
    """Turns a loop that computes a linear or associative recurrence into a parallel scan, without a loop."""

    form: FormOption = option(
        "auto", "The shape of the scan. `reduce-window` applies to a plain sum, maximum or the like; others get `tree`."
    )
    target: Device = option(
        "any", "`any` always raises. `cpu` and `gpu` choose the form by cost, and `cpu` keeps a loop that is faster."
    )
    reassociate: bool = option(True, "Allow float arithmetic to be reordered. If false, only exact rewrites are made.")
    assume_finite: bool = option(False, "Drop the guards against products of coefficients that overflow or underflow.")

    def patterns(self) -> Sequence[Pattern[Any]]:
        fast_loops = self.target == "cpu" and _jaxlib_version() >= (0, 12)
        return scan_patterns(ScanOptions(self.form, self.target, self.reassociate, self.assume_finite, fast_loops))


def _jaxlib_version() -> tuple[int, ...]:
    import importlib.metadata  # Slow to import, and needed only for `target=cpu`.

    return tuple(map(int, importlib.metadata.version("jaxlib").split(".")[:2]))
