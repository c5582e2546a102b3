"""`Trials`: legalizes a case, runs it on a back end, and says what came of it."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from shlo_passes.backends.base import BackEnd, Refused
from shlo_passes.backends.isolated import Isolated
from shlo_passes.backends.xla import Xla
from shlo_passes.pipeline.parsing import parse_pipeline
from shlo_passes.pipeline.running import Pipeline
from shlo_passes.probing.cases import Case, entry_of
from shlo_passes.probing.reference import Reference, are_close
from shlo_passes.toolchain.child import Child, Overdue
from shlo_passes.toolchain.serving import Crashed, Service
from shlo_passes.verification.program import Program
from shlo_passes.verification.worker.loading import LoadedProgram
from shlo_passes.verification.worker.wire import as_bits, from_carriers
from shlo_patterns.core.errors import Error, PassError
from shlo_patterns.core.host import Operation
from shlo_patterns.core.stated_ranges import stated_ranges
from shlo_patterns.core.types import DYNAMIC, Array, Shape, element_type, is_tensor, shape_of
from shlo_patterns.core.walking import body_of, terminator_of

Outcome: TypeAlias = Literal["right", "declined", "refused", "wrong", "unchecked"]
_SECONDS, _INTERPRETER_SECONDS = 120, 20
# The programs are tiny, so all of XLA's time goes into compiling them.
_QUICK_FLAGS: dict[str, int | bool] = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
}


@dataclass(frozen=True)
class Trial:
    case: Case
    outcome: Outcome
    reason: str = ""
    legalized: Case | None = None
    is_ours: bool = False
    """Whether the fault is in `--legalize`: it crashes, or XLA too gets wrong results from its output."""
    results: Sequence[Array] = ()
    """What the back end gave, if it has the right shapes and differs from XLA's results."""

    @property
    def has_failed(self) -> bool:
        return self.outcome in ("refused", "wrong")


class NoReference(Error):
    """XLA cannot give results to compare with."""


class Trials:
    def __init__(self, pipeline: str, back_end: BackEnd[Any], worker: Child) -> None:
        self._pipeline, self._back_end, self._worker = pipeline, back_end, worker

    @classmethod
    @contextlib.contextmanager
    def started(cls, pipeline: str, back_end: BackEnd[Any]) -> Iterator["Trials"]:
        with Isolated(back_end, _SECONDS) as isolated, Child(f"{__name__}:{_Worker.__name__}") as worker:
            yield cls(pipeline, isolated, worker)

    def run(self, case: Case) -> Trial:
        try:
            legalized, shapes = self._ask("legalize", case, self._pipeline)
        except _Declined as reason:
            return Trial(case, "declined", str(reason))
        except NoReference as reason:
            return Trial(case, "unchecked", str(reason))
        except (Crashed, Overdue, PassError) as reason:
            return Trial(case, "refused", f"--legalize fails: {reason}", is_ours=True)
        try:
            results = self._back_end.run(self._back_end.convert(legalized.text), legalized.inputs)
        except Refused as reason:
            return Trial(case, "refused", str(reason), legalized)
        if (actual := [x.shape for x in results]) != shapes:
            return Trial(case, "wrong", f"the results have the shapes {actual}, not {shapes}", legalized)
        try:
            reference = Reference(case, self.on_xla)
            if not (difference := reference.difference(results)):
                return Trial(case, "right")
            is_ours = bool(reference.difference(self.on_xla(legalized.text, [legalized.inputs])[0]))
        except NoReference as reason:
            return Trial(case, "unchecked", str(reason))
        return Trial(case, "wrong", difference, legalized, is_ours, results)

    def is_xla_at_fault(self, trial: Trial) -> bool:
        """Whether results that differ from XLA's are those of the reference interpreter."""
        with contextlib.suppress(Crashed, Overdue, Error), self._worker.limited_to(_INTERPRETER_SECONDS):
            return bool(trial.results) and are_close(trial.results, self._worker.ask("on_interpreter", trial.case))
        return False

    def on_xla(self, text: str | bytes, input_sets: Sequence[Sequence[Array]]) -> list[list[Array]]:
        try:
            return list(self._ask("on_xla", text, input_sets))
        except (Crashed, Overdue) as reason:
            raise NoReference(f"XLA fails: {reason}") from None

    def _ask(self, method: str, *arguments: object) -> Any:
        with self._worker.limited_to(_SECONDS):
            return self._worker.ask(method, *arguments)


class _Declined(PassError):
    """`--legalize` says that it cannot do it."""


class _Worker(Service):
    """Our passes and XLA run in a child too, so that a crash or a hang in them is one failed case."""

    def legalize(self, case: Case, pipeline: str) -> tuple[Case, list[Shape]]:
        """The legalized case, whose inputs fit the new signature, and the shapes of its results."""
        with case.opened() as (module, main):
            before = _counts(main)
            try:
                Pipeline(parse_pipeline(pipeline)).run_in_place(module)
            except PassError as error:
                is_crash = error.__cause__ is not None or str(error).endswith("pass legalize failed")
                raise (PassError if is_crash else _Declined)(str(error)) from None
            block = body_of(main := entry_of(module))
            if None in before or _counts(main) != before:
                raise NoReference("its arguments and results are not the same static tensors before and after")
            for number, (low, high) in stated_ranges(main).items():
                if ((case.inputs[number] < low) | (case.inputs[number] > high)).any():
                    raise _Declined("an input is outside the range that its argument now states")
            arguments = zip(case.inputs, block.arguments, strict=True)
            inputs = [x.astype(element_type(argument).numpy).reshape(shape_of(argument)) for x, argument in arguments]
            return Case(str(module), inputs), [shape_of(result) for result in terminator_of(block).operands]

    def on_xla(self, text: str | bytes, input_sets: Sequence[Sequence[Array]]) -> list[list[Array]]:
        model = self._xla.convert(text)
        return [self._xla.run(model, inputs) for inputs in input_sets]

    def on_interpreter(self, case: Case) -> list[Array]:
        text = case.text.encode() if isinstance(case.text, str) else case.text
        program = LoadedProgram(Program(text, shapes=tuple(x.shape for x in case.inputs), open_value=None))
        return from_carriers(program.run([*map(as_bits, case.inputs)]), program.facts.results)

    @functools.cached_property
    def _xla(self) -> Xla:
        """Flags come and go with XLA's versions, so each is tried on an empty function."""
        flags = {}
        for name, value in _QUICK_FLAGS.items():
            with contextlib.suppress(RuntimeError):
                Xla(flags={name: value}).convert("func.func @main() { return }")
                flags[name] = value
        return Xla(flags=flags)


def _counts(main: Operation) -> list[int | None]:
    """The number of elements in each argument and result; None for one that is no static tensor."""
    values = (*body_of(main).arguments, *terminator_of(body_of(main)).operands)
    return [math.prod(shape_of(x)) if is_tensor(x) and DYNAMIC not in shape_of(x) else None for x in values]
