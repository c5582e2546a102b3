"""The pass `torch-to-stablehlo`."""

from collections.abc import Sequence

from shlo_passes.pipeline.base import Pass, Stage
from shlo_passes.pipeline.registry import register
from shlo_passes.toolchain.bindings import TORCH_MLIR
from shlo_patterns.core.constants import inline_resources
from shlo_patterns.core.driver import Driver
from shlo_patterns.core.host import Host, Operation, host_of
from shlo_patterns.core.remarks import Remark
from shlo_patterns.core.types import is_tensor
from shlo_patterns.core.walking import body_of, walk
from shlo_patterns.torch.cleanup.scalars import legalize_scalars, scalars_as_tensors_in_signature
from shlo_patterns.torch.cleanup.tidying import tidying_patterns
from shlo_patterns.torch.leftovers import (
    refuse_torch_ops,
    require_lowered,
    require_none,
    require_pure,
    require_understood,
)
from shlo_patterns.torch.ops.creation import LowerUnsignedLiteral
from shlo_patterns.torch.pattern import AtenPattern
from shlo_patterns.torch.patterns import ALL
from shlo_patterns.torch.prepare.preparing import prepare
from shlo_patterns.torch.prepare.simplifying import simplify

_PLACEHOLDER = "shlo_passes.placeholder"
_DECOMPOSITIONS = (
    "torchdynamo-export-to-torch-backend-pipeline{backend-legal-ops=aten.fmod.Tensor,aten.index_put,aten.index.Tensor}"
)
_BACKEND = "torch-backend-to-stablehlo-backend-pipeline"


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
            _add_placeholder_main,
            _BACKEND,
            "func.func(remove-shape-constraints,canonicalize)",
            _clean_up,
            "func.func(cse)",
        ]

    def _lower_ours(self, module: Operation, driver: Driver) -> list[Remark]:
        simplify(module)
        prepare(module, self.patterns())
        declined = driver.apply(module, self.patterns())
        require_understood(module, declined)
        return declined

    def _lower_decomposed(self, module: Operation, driver: Driver) -> None:
        """Decompositions bring more of our ops. One that we still decline must not go to torch-mlir."""
        require_none(self._lower_ours(module, driver))
        Driver(driver.pass_name).apply(module, [LowerUnsignedLiteral()])


def _functions(module: Operation) -> list[Operation]:
    return [op.operation for op in body_of(module) if op.operation.name == "func.func"]


def _add_placeholder_main(module: Operation, _: Driver) -> None:
    """torch-mlir's pipeline wants one function, or one called `main`."""
    ir = host_of(module).ir
    if len(_functions(module)) != 1 and "main" not in ir.SymbolTable(module):
        text = f"func.func @main() attributes {{{_PLACEHOLDER}}} {{ return }}"
        body_of(module).append(ir.Operation.parse(text, context=module.context))


def _clean_up(module: Operation, driver: Driver) -> None:
    for function in _functions(module):
        if _PLACEHOLDER in function.attributes:
            function.erase()
            continue
        if not len(function.regions[0].blocks):
            continue
        scalars_as_tensors_in_signature(function)
        legalize_scalars(function)
        require_pure(function)
        inline_resources(function)
        _make_shapes_static(function)
    Driver(driver.pass_name).apply(module, tidying_patterns())


def _make_shapes_static(function: Operation) -> None:
    """Folds the size computations that are constant. The native pass takes a module of one function."""
    ops = walk(function)
    if any(op.name == "func.call" for op in ops) or not any(map(_is_dynamic, ops)):
        return
    host = host_of(function)
    alone = host.ir.Module.create(function.location)
    copy = function.clone(ip=host.ir.InsertionPoint(alone.body))
    host.passmanager.PassManager.parse(f"builtin.module({_BACKEND})", function.context).run(alone.operation)
    copy.operation.move_before(function)
    function.erase()


def _is_dynamic(op: Operation) -> bool:
    return "dynamic_" in op.name or any(is_tensor(x) and not x.type.has_static_shape for x in op.results)
