"""Times each strategy for gathers and scatters on XLA beside the native op, and checks the cost model's choice."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from harness import Program, argument_parser, machine, median_seconds, print_table, stablehlo_of
from jax.interpreters import mlir
from jaxlib.mlir import ir

import shlo_passes

SECONDS_EACH = 1.0


class Case(NamedTuple):
    name: str
    function: Callable[..., Any]
    inputs: list[Any]


def cases(quick: bool) -> Iterator[Case]:
    random = np.random.default_rng(0)

    def floats(*shape: int) -> Any:
        return random.standard_normal([min(size, 8) if quick else size for size in shape], np.float32)

    def below(limit: int, *shape: int) -> Any:
        return random.integers(min(limit, 8) if quick else limit, size=floats(*shape).shape, dtype=np.int32)

    def read(x: Any, *indices: Any) -> Any:
        return x.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def writer(method: str) -> Callable[..., Any]:
        return lambda x, i, updates: getattr(x.at[i], method)(updates, wrap_negative_indices=False)

    def pick(x: Any, i: Any) -> Any:
        return jax.vmap(read)(x, i)

    table, tokens = floats(50257, 256), below(50257, 512)
    yield Case("x[i, j], 4096 of 64x512x256", read, [floats(64, 512, 256), below(64, 4096), below(512, 4096)])
    yield Case("512 rows of 50257x256", read, [table, tokens])
    yield Case("38809 rows of 732x12", read, [floats(732, 12), below(732, 38809)])
    yield Case("1024 rows of 16x64", read, [floats(16, 64), below(16, 1024)])
    yield Case("one of each row of 1024x1000", pick, [floats(1024, 1000), below(1000, 1024)])
    yield Case("add 512 rows to 50257x256", writer("add"), [table, tokens, floats(512, 256)])
    yield Case("add 16384 rows to 256x32", writer("add"), [floats(256, 32), below(256, 16384), floats(16384, 32)])
    yield Case("max of 8192 into 128", writer("max"), [floats(128), below(128, 8192), floats(8192)])
    yield Case("set 16 rows of 4096x128", writer("set"), [floats(4096, 128), below(4096, 16), floats(16, 128)])


def lowered(text: str, pipeline: str) -> tuple[str, str | None]:
    """The output, and the strategy that its remark names, or None if it was refused."""
    module = ir.Module.parse(text, mlir.make_ir_context())
    remarks = shlo_passes.apply(module, pipeline).rewritten
    return str(module), remarks[0].message.partition(",")[0] if remarks else None


def op_count(text: str) -> int:
    return len(re.findall(r"= \"?stablehlo\.", text))


def over_native(program: Program, native: Program) -> float:
    """Times a program in turns with the native op alone, since a slow rival between them would empty the caches."""
    rivals = {"program": program, "native": native}
    rounds = SECONDS_EACH / sum(median_seconds(rivals, rounds=1).values())
    seconds = median_seconds(rivals, rounds=min(max(int(rounds), 3), 301))
    return seconds["program"] / seconds["native"]


def measure(case: Case) -> tuple[list[object], list[object]]:
    """A row of the table of strategies, and one of the table of choices."""
    source = stablehlo_of(case.function, *case.inputs)
    kind, form = ("scatter", "rows") if "stablehlo.scatter" in source else ("gather", "embedding")
    strategies = [form, "slices", "onehot", "loop"]
    outputs = {strategy: lowered(source, f"lower-{kind}{{strategy={strategy}}}") for strategy in strategies}
    # An op that is in the simple form already gets no remark.
    texts = {strategy: text for strategy, (text, used) in outputs.items() if used or strategy == form}
    native, programs = Program(source, case.inputs), {name: Program(text, case.inputs) for name, text in texts.items()}
    ratios = {name: over_native(program, native) for name, program in programs.items()}
    choices: list[object] = [case.name]
    for illegal, rivals in ("gather,scatter", strategies[1:]), ("gather,scatter,while", strategies[1:-1]):
        chosen = str(lowered(source, f"legalize{{illegal={illegal}}}")[1])
        choices += [chosen, f"{ratios[chosen] / min(ratios[name] for name in rivals if name in ratios):.2f}"]
    choices += [op_count(texts[chosen]), f"{programs[chosen].scratch_bytes / 2**20:.1f} MiB"]
    times = [f"{ratios[name]:.2f}" if name in ratios else "over budget" for name in strategies]
    return [case.name, f"{median_seconds({'native': native})['native'] * 1e6:.0f} us", *times], choices


if __name__ == "__main__":
    # XLA runs a program without arithmetic on the calling thread and hands any other to a worker.
    # That hand-over would be timed for every strategy, and not for a native gather.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    results = [measure(case) for case in cases(argument_parser(__doc__).parse_args().quick)]
    print(f"Each strategy's time over the native op's; {machine()}\n")
    print_table(["Case", "Native", "embedding or rows", "slices", "onehot", "loop"], (row for row, _ in results))
    print("What `--legalize` chooses without gather and scatter, and its time over the fastest legal strategy's\n")
    header = ["Case", "Choice", "Over fastest", "Without while too", "Over fastest", "Its ops", "Its scratch"]
    print_table(header, (row for _, row in results))
