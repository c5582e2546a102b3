"""Takes a program from its text to something that runs."""

import functools
from collections.abc import Sequence

from shlo_passes.toolchain.bindings import default_bindings
from shlo_passes.toolchain.diagnostics import describe_mlir_error
from shlo_passes.verification.editing import builder_before, set_results
from shlo_passes.verification.program import CannotCheck, Program, ProgramFacts, TensorType
from shlo_passes.verification.worker import engines
from shlo_passes.verification.worker.error_bounds.bounding import return_bounds
from shlo_passes.verification.worker.error_bounds.dependence import is_continuous
from shlo_passes.verification.worker.facts import hints
from shlo_passes.verification.worker.facts.cost import elements, estimate_seconds
from shlo_passes.verification.worker.facts.seams import merges_elements
from shlo_passes.verification.worker.prepare.flattening import flatten
from shlo_passes.verification.worker.prepare.loops import limit_loops
from shlo_passes.verification.worker.prepare.open_results import close_open_results, permuted_results
from shlo_passes.verification.worker.prepare.repairs import repair
from shlo_passes.verification.worker.prepare.wrapping import wrap_at_32_bits
from shlo_passes.verification.worker.wire import carrier_of
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import Array
from shlo_patterns.core.walking import body_of, terminator_of, walk

_BYTES_BETWEEN_RELOADS = 1 << 27


class LoadedProgram:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.facts = self._load()

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        # A context keeps every attribute that it has seen, and the interpreter's tensors are attributes.
        if self._bytes_kept > _BYTES_BETWEEN_RELOADS and self._program.engine == "interpreter":
            del self._runner
            self._load()
        results = self._runner(inputs)
        self._bytes_kept += sum(array.nbytes for array in (*inputs, *results))
        return results

    @functools.cached_property
    def _runner(self) -> engines.Runner:
        if self._program.engine == "XLA":
            return engines.on_xla(self._module, self._function, self._program)
        return engines.on_interpreter(self._module, self._function)

    def _load(self) -> ProgramFacts:
        ir, self._bytes_kept = default_bindings().host.ir, 0
        with default_bindings().context(allow_unregistered=True), ir.Location.unknown():
            try:
                self._module = ir.Module.parse(self._program.text)
                self._function = flatten(self._module, self._program)
                facts = self._prepare()
                self._module.operation.verify()
            except ir.MLIRError as error:
                raise CannotCheck(describe_mlir_error(error).rpartition("error: ")[2]) from None
        return facts

    def _prepare(self) -> ProgramFacts:
        function, program = self._function, self._program
        thresholds, narrowings, merges = (
            hints.thresholds(function),
            hints.narrowings(function),
            merges_elements(function),
        )
        numbers = hints.numbers(function, thresholds)
        parameters = hints.parameters(function, numbers)
        permuted = permuted_results(function)
        if program.wraps_at_32_bits:
            wrap_at_32_bits(function)
        openings = close_open_results(function, program)
        continuous = bool(program.bounds) and is_continuous(function, program.bounds)
        bounded, without_bound = return_bounds(function, program) if program.bounds else ((), None)
        seconds = estimate_seconds(function)
        flags = [limit_loops(function).value] if program.limits_loops else []
        repair(function, program)
        end = terminator_of(body_of(function))
        b, results = builder_before(end), [*end.operands, *flags]
        types = tuple(map(TensorType.of, results))
        set_results(function, [part for result in results for part in _carriers(b, b.tensor(result))])
        return ProgramFacts(
            parameters,
            types,
            numbers,
            thresholds,
            narrowings,
            merges,
            seconds,
            largest_tensor=max((elements(result) for op in walk(function) for result in op.results), default=0),
            openings=frozenset(openings),
            permuted=permuted if len(openings) == 1 else None,
            bounded_results=bounded,
            op_without_bound=without_bound,
            is_continuous=continuous,
        )


def _carriers(b: Builder, result: Tensor) -> list[Tensor]:
    if result.dtype.is_complex:
        return [b.elementwise(part, result, dtype=result.dtype.real) for part in ("real", "imag")]
    carrier = carrier_of(result.dtype)
    return [result.bitcast(carrier) if carrier.bits == result.dtype.bits else result.astype(carrier)]
