"""Measures the tool itself: start-up, growth with the size of a module, and passes with nothing to do."""

import compileall
import functools
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
from harness import argument_parser, machine, median_seconds, print_table, stablehlo_of

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
IMPORTS = "import numpy, jaxlib.mlir.ir, jaxlib.mlir.passmanager, jaxlib.mlir.dialects.stablehlo"
LEGALIZE = "legalize{illegal=gather,scatter,remainder,while}"
# Start-up is left out of the growth figures: it would flatter them.
MEASURE = """
import json, re, sys, time
from shlo_passes.pipeline.parsing import parse_pipeline
from shlo_passes.pipeline.running import Pipeline
from shlo_passes.toolchain.reading import read_module
from shlo_passes.toolchain.source import read_source, source_from
from shlo_passes.toolchain.writing import Output

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024

pipeline = Pipeline(parse_pipeline(sys.argv[2]))
pipeline.run(read_module(source_from("module {}")))
resident, start = peak(), time.process_time()
module = read_module(read_source(sys.argv[1]))
parsed, parse_peak = time.process_time(), peak()
module = pipeline.run(module)
passed, pass_peak = time.process_time(), peak()
Output().render(module)
print(json.dumps({"parse": parsed - start, "pass": passed - parsed, "total": time.process_time() - start,
                  "memory": peak() - resident, "pass memory": pass_peak - parse_peak}))
"""


def chain(ops: int, every: int = 0, op: str = "") -> str:
    """A function of `ops` ops in a row, with `op` in place of each `every`th add."""
    vector = "tensor<8xf32>"
    lines = [
        f"%v{n + 1} = "
        + (op if every and n % every == 0 else f"stablehlo.add %v, %y : {vector}").replace("%v", f"%v{n}")
        for n in range(ops)
    ]
    head = f"func.func @main(%v0: {vector}, %y: {vector}, %i: tensor<8x1xi32>) -> {vector} {{"
    return "\n".join(["module {", head, *lines, f"return %v{ops} : {vector}", "}}"])


def remainders(ops: int) -> str:
    return chain(ops, 100, "stablehlo.remainder %v, %y : tensor<8xf32>")


def gathers(ops: int) -> str:
    numbers = "#stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>"
    attributes = f"<{{dimension_numbers = {numbers}, slice_sizes = array<i64: 1>}}>"
    return chain(
        ops, 20, f'"stablehlo.gather"(%v, %i) {attributes} : (tensor<8xf32>, tensor<8x1xi32>) -> tensor<8xf32>'
    )


def loops(count: int) -> str:
    def averages(x: jax.Array) -> jax.Array:
        for n in range(count):
            x = jax.lax.scan(lambda h, term, n=n: (h / (n + 2) + term,) * 2, 0.0, x)[1]
        return x

    return stablehlo_of(averages, jnp.ones(64))


def weights(mebibytes: int) -> str:
    table = f"tensor<{mebibytes << 10}x256xf32>"
    numbers = "offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1"
    return f"""func.func @main(%i: tensor<8x1xi32>) -> tensor<8x256xf32> {{
      %table = stablehlo.constant dense<"0x{"0000803F00000040" * (mebibytes << 17)}"> : {table}
      %rows = "stablehlo.gather"(%table, %i) <{{dimension_numbers = #stablehlo.gather<{numbers}>,
        slice_sizes = array<i64: 1, 256>}}> : ({table}, tensor<8x1xi32>) -> tensor<8x256xf32>
      return %rows : tensor<8x256xf32>
    }}"""


def measured(text: str, pipeline: str, rounds: int) -> dict[str, float]:
    """The least of each figure over some runs, each in a new process."""
    with tempfile.NamedTemporaryFile("w", suffix=".mlir") as file:
        file.write(text)
        file.flush()
        command = [sys.executable, "-c", MEASURE, file.name, pipeline]
        runs = [json.loads(subprocess.check_output(command)) for _ in range(rounds)]
    return {key: min(run[key] for run in runs) for key in runs[0]}


def start_up_rows(rounds: int) -> Iterator[list[str]]:
    def python(*arguments: object) -> Callable[[], object]:
        return functools.partial(subprocess.check_output, [sys.executable, *map(str, arguments)])

    # An installed wheel has its bytecode, which an editable installation may lack.
    for package in ("python", "patterns"):
        compileall.compile_dir(EXAMPLES.parent / package, quiet=2)
    tool = functools.partial(python, "-m", "shlo_passes", EXAMPLES / "decompose-fmod.mlir")
    flags = ["--decompose-fmod", "--lower-gather", "--raise-scan", "--legalize=illegal=gather,scatter,remainder,while"]
    rivals = {"imports": python("-c", IMPORTS), "no pass": tool(), **{f"`{flag}`": tool(flag) for flag in flags}}
    seconds = median_seconds(rivals, rounds)
    for name, time in seconds.items():
        yield [name, f"{time * 1e3:.0f} ms", f"{time / seconds['imports']:.2f}"]


def growth_rows(shrink: int, rounds: int) -> Iterator[list[str]]:
    for name, make, size, pipeline in [
        ("ops, 1% remainders", remainders, 100_000, "decompose-fmod"),
        ("ops, 5% gathers", gathers, 100_000, LEGALIZE),
        ("loops in one function", loops, 500, "raise-scan"),
    ]:
        sizes = [size // shrink // 10, size // shrink]
        small, large = (measured(make(n), pipeline, rounds) for n in sizes)
        ratios = [f"{large[key] / small[key]:.1f}" if small[key] else "-" for key in ("total", "memory")]
        yield [f"{sizes[1]:,} {name}", f"{large['total']:.2f} s", f"{large['memory']:.0f} MiB", *ratios]


def idle_rows(shrink: int, rounds: int) -> Iterator[list[str]]:
    for pipeline in ("decompose-fmod", "lower-gather", "raise-scan", LEGALIZE):
        figures = measured(chain(100_000 // shrink), pipeline, rounds)
        yield [f"`{pipeline}`", f"{figures['pass'] / figures['parse']:.2f}"]


if __name__ == "__main__":
    shrink, rounds = (50, 1) if argument_parser(__doc__).parse_args().quick else (1, 3)
    print(f"{machine()}\n")
    print_table(["Start-up", "Time", "To importing NumPy and the bindings"], start_up_rows(rounds**3))
    print_table(["Module", "Time", "Memory", "Time to a tenth's", "Memory to a tenth's"], growth_rows(shrink, rounds))
    print_table([f"Nothing to rewrite in {100_000 // shrink:,} ops", "Time to parsing"], idle_rows(shrink, rounds))
    size = 128 // shrink
    added = measured(weights(size), LEGALIZE, 1)["pass memory"]
    print(f"Legalizing a gather from a constant of {size} MiB raises the peak memory by {added:.0f} MiB.")
