"""The pass `torch-to-stablehlo`."""

from collections.abc import Sequence

from shlo_passes.pipeline.base import Pass, Stage
from shlo_passes.pipeline.registry import register
from shlo_passes.toolchain.bindings import TORCH_MLIR
from shlo_patterns.core.driver import Driver
from shlo_patterns.core.host import Host, Operation
from shlo_patterns.core.remarks import Remark
from shlo_patterns.torch.cleanup.functions import BACKEND_PIPELINE, add_placeholder_main, clean_up
from shlo_patterns.torch.leftovers import (
    refuse_torch_ops,
    require_lowered,
    require_none,
    require_understood,
)
from shlo_patterns.torch.ops.creation import LowerUnsignedLiteral
from shlo_patterns.torch.pattern import AtenPattern, apply_unchecked
from shlo_patterns.torch.patterns import ALL
from shlo_patterns.torch.prepare.preparing import prepare
from shlo_patterns.torch.prepare.simplifying import simplify

_DECOMPOSITIONS = (
    "torchdynamo-export-to-torch-backend-pipeline{backend-legal-ops=aten.fmod.Tensor,aten.index_put,aten.index.Tensor}"
)


@register("torch-to-stablehlo")
class TorchToStablehlo(Pass):
    """Takes a Torch-dialect module all the way to `stablehlo` and `func` ops that match eager PyTorch.

    Our patterns lower the indexed reads and writes, the remainders, and the ops that torch-mlir lacks or
    gets wrong. torch-mlir lowers the rest, and a clean-up follows. An op that is left is an error.
    """

    def patterns(self) -> Sequence[AtenPattern]:
        return ALL

    def _stages(self, host: Host) -> Sequence[Stage]:
        if host.root != TORCH_MLIR:
            return [lambda module, _: refuse_torch_ops(module, self.name)]
        return [
            self._lower_ours,
            _DECOMPOSITIONS,
            self._lower_decomposed,
            # The pipeline starts with this pass too, but would blame a constant for an op that it leaves.
            "func.func(convert-torch-to-stablehlo,canonicalize)",
            lambda module, _: require_lowered(module),
            add_placeholder_main,
            BACKEND_PIPELINE,
            "func.func(remove-shape-constraints,canonicalize)",
            clean_up,
            "func.func(cse)",
        ]

    def _lower_ours(self, module: Operation, driver: Driver) -> list[Remark]:
        simplify(module, driver)
        prepare(module, driver, self.patterns())
        declined = driver.apply(module, self.patterns())
        require_understood(module, declined)
        return declined

    def _lower_decomposed(self, module: Operation, driver: Driver) -> None:
        """Decompositions bring more of our ops. One that we still decline must not go to torch-mlir."""
        require_none(self._lower_ours(module, driver))
        apply_unchecked(driver, module, [LowerUnsignedLiteral()])
