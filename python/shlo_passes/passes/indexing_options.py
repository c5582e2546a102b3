"""The options that `lower-gather`, `lower-scatter` and `legalize` have in common."""

from typing import Literal

from shlo_passes.pipeline.options import option
from shlo_patterns.target.budget import MAX_OPS, MAX_SCRATCH_MIB


def max_ops_option() -> int:
    return option(MAX_OPS, "The most ops that may replace one op.")


def max_scratch_option() -> int:
    return option(MAX_SCRATCH_MIB, "The most scratch memory, in MiB, that the replacement of one op may need.")


def partial_windows_option() -> Literal["apply", "drop"]:
    return option(
        "apply",
        "For a scatter window that is partly out of range, `apply` updates the elements in range, "
        "as the specification says; `drop` skips the whole window, as XLA does.",
    )
