"""Measures the tool's peak memory on a module that is mostly weights, beside the bare bindings."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import argument_parser, machine, print_table, stablehlo_of

from shlo_passes.toolchain.reading import read_module
from shlo_passes.toolchain.source import source_from
from shlo_passes.toolchain.writing import Output

CONSTANTS = 10
# A small process starts the measured one, which would otherwise inherit the peak of this one.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""
BARE = """
import sys
from shlo_passes.toolchain.bindings import default_bindings
bindings, (source, emit, output) = default_bindings(), sys.argv[1:]
context, stablehlo = bindings.context(), bindings.stablehlo
with open(output, "wb") as stream:
    if emit == "portable":
        module = stablehlo.deserialize_portable_artifact(context, open(source, "rb").read())
        stream.write(stablehlo.serialize_portable_artifact(module, stablehlo.get_current_version()))
    else:
        module = bindings.host.ir.Module.parseFile(source, context)
        op = module.operation
        op.write_bytecode(stream) if emit == "bytecode" else op.print(file=stream, binary=True)
"""


def peaks(elements: int, emit: str, folder: Path) -> np.ndarray:
    """The peak bytes of the tool and of the bare bindings, from and to the format `emit`."""
    weights = np.random.default_rng(0).random((CONSTANTS, elements), np.float32)
    text = stablehlo_of(lambda x: sum((x * row for row in weights), x % x), weights[0])
    source, output = folder / "in", folder / "out"
    source.write_bytes(Output(emit).render(read_module(source_from(text))))
    tool = ["-m", "shlo_passes", source, "--legalize=illegal=remainder", f"--emit={emit}", "-o", output]
    commands = [
        [sys.executable, "-c", METER, sys.executable, *rest] for rest in (tool, ["-c", BARE, source, emit, output])
    ]
    return np.array([int(subprocess.check_output(command)) for command in commands])


def main() -> None:
    is_quick = argument_parser(__doc__).parse_args().quick
    elements, rows = 50_000 if is_quick else 5_000_000, []
    size = 4 * CONSTANTS * elements
    with tempfile.TemporaryDirectory() as folder:
        for emit in ["mlir"] if is_quick else ["bytecode", "mlir", "portable"]:
            added = peaks(elements, emit, Path(folder)) - peaks(2, emit, Path(folder))
            rows.append([f"`{emit}`", *(f"{peak / size:.1f}" for peak in added)])
    print(f"{machine()}; {size / 1e6:.0f} MB of weights in {CONSTANTS} constants\n")
    print_table(["Read and written as", "Peak memory to the weights", "The bare bindings"], rows)


if __name__ == "__main__":
    main()
