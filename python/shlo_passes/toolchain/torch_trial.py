"""Tries torch-mlir's passes in a child process first, since they abort on some ops that they do not expect."""

import importlib.resources
import io
import os
import subprocess
from collections.abc import Sequence

from shlo_patterns.core.emitter import Emitter
from shlo_patterns.core.host import Operation, Value, host_of
from shlo_patterns.core.walking import body_of, free_values, producer

_SECONDS_FOR_A_MODULE = 300
_SECONDS_FOR_AN_OP = 20


def failing_ops(module: Operation, suspects: Sequence[Operation], pipeline: str) -> dict[Operation, bool]:
    """The suspects on which the pipeline fails, each with whether it crashes. Empty if the module passes."""
    outcome = _outcome(module, pipeline, _SECONDS_FOR_A_MODULE) if suspects else "passes"
    if outcome == "passes":
        return {}
    outcomes: dict[str, str] = {}
    failing = {}
    for op in suspects:
        alone = _alone(op)
        if (text := alone.operation.get_asm(large_elements_limit=16)) not in outcomes:
            outcomes[text] = _outcome(alone.operation, pipeline, _SECONDS_FOR_AN_OP)
        if outcomes[text] != "passes":
            failing[op] = outcomes[text] == "crashes"
    if outcome == "crashes" and not any(failing.values()):  # It takes several of them together.
        return dict.fromkeys(suspects, True) | failing
    return failing


def _outcome(module: Operation, pipeline: str, seconds: float) -> str:
    tool = importlib.resources.files("torch_mlir._mlir_libs") / "torch-mlir-opt"
    flags = [f"--pass-pipeline=builtin.module({pipeline})", "--allow-unregistered-dialect", "--mlir-disable-threading"]
    module.write_bytecode(stream := io.BytesIO())
    try:
        trial = subprocess.run(
            [str(tool), *flags, "--emit-bytecode", "-o", os.devnull],
            input=stream.getvalue(),
            capture_output=True,
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return "crashes"
    return {0: "passes", 1: "fails"}.get(trial.returncode, "crashes")


def _alone(op: Operation) -> Operation:
    """A module whose one function holds the op, with the constants and lists that it takes."""
    ir = host_of(op).ir
    with op.location:
        module = ir.Module.parse("func.func @main() { return }")
        function = body_of(module.operation).operations[0]
        block = body_of(function)
        block.operations[0].erase()
        b, copies = Emitter(ir.InsertionPoint(block), op.location), {}

        def copy(value: Value) -> Value:
            if value not in copies:
                source = producer(value)
                if source is not None and source.name.startswith(("torch.constant.", "torch.prim.ListConstruct")):
                    copies[value] = b.clone(source, {x: copy(x) for x in source.operands}).result
                else:
                    copies[value] = block.add_argument(value.type, op.location)
            return copies[value]

        results = b.clone(op, {x: copy(x) for x in free_values([op])}).results
        b.create("func.return", list(results), [])
        signature = ir.FunctionType.get([x.type for x in block.arguments], [x.type for x in results])
        function.attributes["function_type"] = ir.TypeAttr.get(signature)
    return module
