"""The pass `legalize`."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from shlo_passes.passes.indexing_options import max_ops_option, max_scratch_option, partial_windows_option
from shlo_passes.pipeline.base import Pass, Stage
from shlo_passes.pipeline.options import option
from shlo_passes.pipeline.registry import register
from shlo_patterns.core.driver import Driver
from shlo_patterns.core.errors import PassError
from shlo_patterns.core.host import Host, Operation
from shlo_patterns.core.pattern import Pattern
from shlo_patterns.core.remarks import Remark
from shlo_patterns.core.walking import walk
from shlo_patterns.fmod.patterns import remainder_patterns
from shlo_patterns.indexing.gather.patterns import LowerDynamicSlice, LowerGather
from shlo_patterns.indexing.scatter.patterns import LowerDynamicUpdateSlice, LowerScatter, PartialWindows
from shlo_patterns.target.budget import Budget

Illegal = Literal["gather", "scatter", "remainder", "while", "dynamic_slice", "dynamic_update_slice"]


@register("legalize")
class Legalize(Pass):
    """Removes the ops that a back end lacks, each by the cheapest lowering that the back end accepts.

    It works inside regions and called functions too. An op that cannot be removed is an error, which gives
    the reason of each strategy.
    """

    illegal: tuple[Illegal, ...] = option((), "The ops that the back end lacks.")
    gather: Literal["any", "embedding"] = option("any", "`embedding` allows only gathers that are embedding lookups.")
    scatter: Literal["any", "rows"] = option("any", "`rows` allows only scatters of whole rows of a matrix.")
    partial_windows: PartialWindows = partial_windows_option()
    unroll_limit: int = option(256, "The most steps of an illegal `while` that are unrolled, if it cannot be raised.")
    max_ops: int = max_ops_option()
    max_scratch: int = max_scratch_option()

    def __post_init__(self) -> None:
        if not self.illegal and self.gather == self.scatter == "any":
            raise ValueError("name what the back end lacks, as in illegal=gather,scatter or gather=embedding")
        if self.unroll_limit < 0:
            raise ValueError("option unroll-limit must not be negative")
        self.patterns()  # Checks the budgets.

    def patterns(self) -> Sequence[Pattern[Any]]:
        allowed = {"gather"} if self.gather != "any" else set()
        allowed |= {"scatter"} if self.scatter != "any" else set()
        illegal, budget = frozenset[str](self.illegal) - allowed, Budget(self.max_ops, self.max_scratch)
        patterns: dict[str, Sequence[Pattern[Any]]] = {
            "gather": [LowerGather(budget, illegal)],
            "scatter": [LowerScatter(budget, illegal, "auto", self.partial_windows)],
            "remainder": remainder_patterns("exact"),
            "dynamic_slice": [LowerDynamicSlice(budget, illegal)],
            "dynamic_update_slice": [LowerDynamicUpdateSlice(budget, illegal)],
        }
        return [pattern for name, each in patterns.items() if name in illegal | allowed for pattern in each]

    def _stages(self, host: Host) -> Sequence[Stage]:
        return [self._legalize]

    def _legalize(self, module: Operation, driver: Driver) -> None:
        left: list[Remark] = []
        # The loop patterns are slow to import, and most modules have no loop.
        if "while" in self.illegal and any(op.name in ("stablehlo.while", "chlo.scan") for op in walk(module)):
            from shlo_patterns.scan.patterns import loop_removal_patterns

            # Loops go first: a recurrence is recognized by the very slices and scatters that may be illegal.
            left += driver.apply(module, loop_removal_patterns(self.unroll_limit, self.max_ops))
        left += driver.apply(module, self.patterns())
        if left:
            raise PassError("\n".join(dict.fromkeys(_errors(left))))


def _errors(declined: Sequence[Remark]) -> Iterator[str]:
    for (position, op), remarks in itertools.groupby(declined, lambda remark: (remark.position, remark.op)):
        reasons = dict.fromkeys(remark.message for remark in remarks)
        yield f"{position}: error: cannot legalize {op}: {'; '.join(reasons)}"
