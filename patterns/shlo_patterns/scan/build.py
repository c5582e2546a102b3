"""Builds the results of a loop from its plan."""

from collections.abc import Sequence

from shlo_patterns.analysis.loops.buffers import State
from shlo_patterns.analysis.loops.graph import Kind, Node
from shlo_patterns.analysis.loops.loop import Result
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.emit.layout import reshaped
from shlo_patterns.emit.scans import StepFunctions, every_state, last_state, padded
from shlo_patterns.scan.algebras.algebra import Algebra
from shlo_patterns.scan.algebras.packing import pack, unpack
from shlo_patterns.scan.batching.bands import with_window
from shlo_patterns.scan.batching.values import BatchedValues
from shlo_patterns.scan.plan import ScanPlan, Stage, is_moving


def solve(b: Builder, plan: ScanPlan, initials: Sequence[Tensor]) -> list[Tensor]:
    solver = _Solver(b, plan, initials)
    for stage in plan.stages:
        solver.run(stage)
    return [solver.result(result) for result in plan.loop.results]


class _Solver:
    def __init__(self, b: Builder, plan: ScanPlan, initials: Sequence[Tensor]) -> None:
        self._b, self._count = b, plan.loop.steps
        self._values = BatchedValues(b, range(self._count), dict(zip(plan.loop.initials, initials, strict=True)))
        self._last_step = self._values.at(range(self._count - 1, self._count))
        self._reduced: set[Node] = set()

    def run(self, stage: Stage) -> None:
        states = stage.component.states
        if stage.algebra:
            self._scan(stage, stage.algebra)
        elif stage.every_step and states[0].before.size:
            self._bind_before(states[0], self._values.full(states[0].after))

    def result(self, result: Result) -> Tensor:
        array = self._last(result.node)
        for store in result.stores:
            if is_moving(store):
                array = self._values.stored(array, store) if store.value.size else array
            else:
                array = with_window(self._b, array, self._last(store.value), [*map(self._values.start, store.starts)])
        return array

    def _last(self, node: Node) -> Tensor:
        if node in self._reduced or not node.has_state:
            return self._last_step.single(node)
        return reshaped(self._b, self._values.full(node)[-1:], node.shape)

    def _past(self, state: State) -> Tensor:
        """What the state holds at the first steps, until the delay has passed."""
        return self._values.at(range(state.delay)).full(state.past(state.delay))

    def _bind_before(self, state: State, afters: Tensor) -> None:
        self._values.bind(state.before, self._b.concatenate([self._past(state), afters[: -state.delay]], 0))

    def _scan(self, stage: Stage, algebra: Algebra) -> None:
        b, states, layout = self._b, stage.component.states, algebra.layout
        functions = algebra.build(self._values)
        initial = pack(b, layout, [self._past(state).astype(algebra.dtype) for state in states])
        if stage.every_step:
            packed = self._every_state(stage, functions, initial)
        else:
            packed = last_state(b, stage.form, functions, self._count, initial)
        for state, values in zip(states, unpack(b, layout, packed), strict=True):
            values = values.astype(state.before.dtype)
            if not stage.every_step:
                self._last_step.bind(state.after, values)
                self._reduced.add(state.after)
                continue
            self._bind_before(state, values)
            if state.after.kind != Kind.VARIABLE:
                self._values.bind(state.after, values)

    def _every_state(self, stage: Stage, functions: StepFunctions, initial: Tensor) -> Tensor:
        """With a delay of d, the steps fall into d scans that run side by side."""
        b, count, delay = self._b, self._count, stage.component.delay
        if delay == 1:
            return every_state(b, stage.form, functions, count, initial).broadcast([count, *initial.shape[1:]])
        rows = -(-count // delay)
        functions = padded(b, functions, rows * delay - count)
        functions = functions.map(lambda x: x.reshape([*((rows, delay) if x.shape[0] > 1 else (1, 1)), *x.shape[1:]]))
        grid = every_state(b, stage.form, functions, rows, initial.reshape([1, *initial.shape]))
        return grid.broadcast([rows, *initial.shape]).reshape([rows * delay, *initial.shape[1:]])[:count]
