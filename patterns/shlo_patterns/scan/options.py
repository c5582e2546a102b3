"""`ScanOptions`: what a user may ask of the raising of a loop."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

FormOption: TypeAlias = Literal["auto", "tree", "blocked", "reduce-window", "chlo"]
Device: TypeAlias = Literal["any", "cpu", "gpu"]


@dataclass(frozen=True)
class ScanOptions:
    form: FormOption = "auto"
    target: Device = "any"
    reassociate: bool = True
    assume_finite: bool = False
    fast_cpu_loops: bool = False
    """Whether XLA runs a small loop as fast as that of jaxlib 0.12 does."""
