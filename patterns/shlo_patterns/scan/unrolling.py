"""Runs steps of a loop by copying its body."""

from collections.abc import Sequence

from shlo_patterns.analysis.loops.loop import CountedLoop
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.host import Value


def unrolled(b: Builder, loop: CountedLoop, steps: int) -> Sequence[Value]:
    """The carries after the first steps."""
    carries = list(loop.op.operands)
    for _ in range(steps):
        carries = b.inline(loop.op.regions[1].blocks[0], carries)
    return carries
