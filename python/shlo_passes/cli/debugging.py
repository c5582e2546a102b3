"""mlir-opt's debugging flags: IR dumps, timing and statistics."""

import argparse
import collections
import contextlib
import time
from collections.abc import Iterator, Sequence

from shlo_passes.cli.status import say
from shlo_passes.pipeline.parsing import Step
from shlo_passes.toolchain.writing import Output
from shlo_patterns.core.host import Module
from shlo_patterns.core.remarks import Remark


class Debugger:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        self._text = Output("generic" if arguments.mlir_print_op_generic else "mlir", arguments.mlir_print_debuginfo)
        self._seconds: collections.defaultdict[str, float] = collections.defaultdict(float)
        self._counts: collections.Counter[tuple[str, str, bool]] = collections.Counter()

    @contextlib.contextmanager
    def timed(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self._seconds[name] += time.perf_counter() - start

    @contextlib.contextmanager
    def around_pass(self, step: Step, module: Module) -> Iterator[None]:
        if self._arguments.mlir_print_ir_before_all:
            self._dump("Before", step, module)
        with self.timed(step.name):
            yield
        if self._arguments.mlir_print_ir_after_all:
            self._dump("After", step, module)

    def count(self, remarks: Sequence[Remark]) -> None:
        self._counts.update((remark.pass_name, remark.pattern, remark.rewritten) for remark in remarks)

    def report(self) -> None:
        if self._arguments.mlir_timing:
            total = sum(self._seconds.values())
            say(f"{_banner('Execution time report')}\n  Total Execution Time: {total:.4f} seconds\n")
            say("  ----Wall Time----  ----Name----")
            for name, seconds in [*self._seconds.items(), ("Total", total)]:
                say(f"  {seconds:8.4f} ({seconds / total:6.1%})  {name}")
        if self._arguments.mlir_pass_statistics:
            say(_banner("Pass statistics report"))
            for pass_name in dict.fromkeys(key[0] for key in self._counts):
                say(pass_name)
                for (owner, pattern, rewritten), count in sorted(self._counts.items()):
                    if owner == pass_name:
                        say(f"  (S) {count} {'rewritten' if rewritten else 'declined'} - {pattern}")

    def _dump(self, when: str, step: Step, module: Module) -> None:
        say(f"// -----// IR Dump {when} {step.name} //----- //\n{self._text.render(module).decode(errors='replace')}")


def _banner(title: str) -> str:
    rule = f"==={'-' * 73}==="
    return f"{rule}\n{f'... {title} ...':^79}\n{rule}"
