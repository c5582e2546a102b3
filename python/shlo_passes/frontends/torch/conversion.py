"""`from_torch`: a PyTorch model as StableHLO, checked against eager PyTorch on request."""

import importlib
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from shlo_passes.api import run_steps
from shlo_passes.pipeline.parsing import parse_pipeline
from shlo_passes.toolchain.bindings import torch_context
from shlo_passes.toolchain.writing import Output
from shlo_patterns.core.errors import InputError, UsageError
from shlo_patterns.core.host import Module
from shlo_patterns.core.types import Array
from shlo_patterns.torch.patterns import WRITES

_LOWERING = "torch-to-stablehlo"


def from_torch(model: Any, *example_inputs: Any, pipeline: str | None = None, verify: bool = False) -> str:
    """Exports an `nn.Module`, or takes an `ExportedProgram`, and gives its StableHLO as text.

    `pipeline` runs after `torch-to-stablehlo`. Weights and buffers become constants; the new values of the
    buffers and inputs that the model changes in place come before its results. With `verify`, raises
    `VerificationError` unless the interpreter's results on the example inputs are close to eager PyTorch's.
    """
    steps = parse_pipeline(pipeline) if pipeline else []
    if all(step.name != _LOWERING for step in steps):
        steps = [*parse_pipeline(_LOWERING), *steps]
    torch = _import_torch()
    program = _functional(_exported(torch, model, example_inputs))
    expected = _run_eagerly(torch, model, program, example_inputs) if verify else None
    module, _ = run_steps(_imported(program), steps, verify=False, in_place=False)
    if expected is not None:
        from shlo_passes.frontends.torch.eager_comparison import require_close

        require_close(module, *expected)
    return Output().render(module).decode()


def _import_torch() -> Any:
    try:
        return importlib.import_module("torch")
    except ImportError:
        raise UsageError("from_torch needs PyTorch: run `pip install torch torch-mlir`") from None


def _exported(torch: Any, model: Any, inputs: Sequence[Any]) -> Any:
    if isinstance(model, torch.export.ExportedProgram):
        return model
    if not isinstance(model, torch.nn.Module):
        raise UsageError(f"from_torch takes an nn.Module or an ExportedProgram, not a {type(model).__name__}")
    try:
        return torch.export.export(model, tuple(inputs))
    except Exception as error:
        raise InputError(f"PyTorch cannot export the model: {error}") from error


def _functional(program: Any) -> Any:
    """A copy of the program without mutation, in the ops that torch-mlir knows and those that we lower whole."""
    torch_context()  # Says how to install torch-mlir.
    table = importlib.import_module("torch_mlir.extras.fx_decomp_util").get_decomposition_table()
    ours = {f"aten.{name}" for pattern in WRITES for name in pattern.ops}
    kept = {op: rule for op, rule in table.items() if str(op).removesuffix(".default") not in ours}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # PyTorch's, about its own code.
            return program.run_decompositions(kept)
    except Exception as error:
        raise InputError(f"PyTorch cannot decompose the model: {error}") from error


def _imported(program: Any) -> Module:
    importer = importlib.import_module("torch_mlir.extras.fx_importer").FxImporter(context=torch_context())
    # The importer looks for every buffer in the state, which lacks those that are not persistent.
    for name in program.graph_signature.buffers:
        if name not in program.state_dict:
            program.state_dict[name] = program.constants[name]
    try:
        importer.import_frozen_program(program)
    except Exception as error:
        raise InputError(f"torch-mlir cannot import the model: {error}") from error
    return importer.module


def _run_eagerly(torch: Any, model: Any, program: Any, inputs: Sequence[Any]) -> tuple[list[Array], list[Array]]:
    """The arguments and the results of the module, from a run that leaves the model and the inputs as they are."""
    is_exported = isinstance(model, torch.export.ExportedProgram)
    given: Any = (inputs, {}) if inputs or not is_exported else model.example_inputs
    if given is None:
        raise UsageError("verify=True needs example inputs, and the ExportedProgram holds none")
    tree = importlib.import_module("torch.utils._pytree")
    arguments, keywords = tree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), given)
    leaves = tree.tree_leaves((arguments, keywords))
    before = [_to_numpy(torch, x) for x in leaves if isinstance(x, torch.Tensor)]
    eager = model.module() if is_exported else model
    buffers = {name: x.clone() for name, x in eager.named_buffers()}
    try:
        with torch.no_grad():
            outputs = tree.tree_leaves(torch.func.functional_call(eager, buffers, tuple(arguments), keywords))
    except Exception as error:
        raise InputError(f"the model fails on the example inputs: {error}") from error
    state = buffers | dict(zip(program.graph_signature.user_inputs, leaves, strict=True))
    changed = [state[spec.target] for spec in program.graph_signature.output_specs if spec.target is not None]
    return before, [_to_numpy(torch, torch.as_tensor(x)) for x in (*changed, *outputs) if x is not None]


def _to_numpy(torch: Any, tensor: Any) -> Array:
    tensor = tensor.detach().cpu().resolve_conj()
    return np.array((tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy())
