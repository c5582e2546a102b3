"""The pass `lower-index-put`."""

from collections.abc import Sequence

from shlo_passes.pipeline.base import Pass, Stage
from shlo_passes.pipeline.registry import register
from shlo_passes.toolchain.bindings import TORCH_MLIR
from shlo_patterns.core.driver import Driver
from shlo_patterns.core.host import Host, Operation
from shlo_patterns.torch.leftovers import refuse_torch_ops
from shlo_patterns.torch.pattern import AtenPattern
from shlo_patterns.torch.patterns import WRITES
from shlo_patterns.torch.prepare.preparing import prepare


@register("lower-index-put")
class LowerIndexPut(Pass):
    """Turns `torch.aten.index_put` and PyTorch's other indexed writes into `stablehlo.scatter`.

    The rest of the module stays in the Torch dialect, and reaches the new ops through `torch_c` casts.
    """

    def patterns(self) -> Sequence[AtenPattern]:
        return WRITES

    def _stages(self, host: Host) -> Sequence[Stage]:
        return [self._lower if host.root == TORCH_MLIR else lambda module, _: refuse_torch_ops(module, self.name)]

    def _lower(self, module: Operation, driver: Driver) -> None:
        prepare(module, driver, self.patterns())
        driver.apply(module, self.patterns())
