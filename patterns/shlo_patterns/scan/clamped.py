"""`Clamp`: the steps h -> min(max(h + shift, low), high), which compose to one of their own kind."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from shlo_patterns.analysis.loops.components import Component
from shlo_patterns.analysis.loops.graph import Node
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.tensor import Scalar, Tensor
from shlo_patterns.core.types import BOOL, DType
from shlo_patterns.scan.batching import Steps
from shlo_patterns.scan.compact import moved
from shlo_patterns.scan.semirings import identity_of


def is_clamping(node: Node, variables: frozenset[Node]) -> bool:
    depends = [operand.depends_on(variables) for operand in node.operands]
    if node.kind in ("add", "maximum", "minimum"):
        return sum(depends) == 1
    if node.kind in ("select", "subtract"):
        return not depends[node.kind == "subtract"]
    return node.kind in ("convert", "reshape")


@dataclass(frozen=True)
class Clamp:
    """A missing part does nothing. Where a step is not `live`, it resets the state to `high`."""

    b: Builder
    shift: Tensor | None = None
    low: Tensor | None = None
    high: Tensor | None = None
    live: Tensor | None = None

    @property
    def parts(self) -> tuple[Tensor | None, ...]:
        return self.shift, self.low, self.high, self.live

    def map(self, move: Callable[[Tensor], Tensor]) -> Clamp:
        return Clamp(self.b, *(None if part is None else move(part) for part in self.parts))

    def then(self, later: Clamp) -> Clamp:
        return Clamp(
            self.b,
            self._both("add", self.shift, later.shift),
            later.low if self.low is None else later._raised(self.low),
            later.high if self.high is None else later.apply(self.high),
            self._both("and", self.live, later.live),
        )

    def settled(self) -> Clamp:
        return self

    def closed(self, state: Tensor) -> Clamp:
        return self

    def apply(self, state: Tensor) -> Tensor:
        state = self._raised(state)
        if self.high is None:
            return state
        state = self.b.minimum(state, self.high)
        return state if self.live is None else self.b.select(self.live, state, self.high)

    def as_monoid(self) -> None:
        return None

    def _raised(self, x: Tensor) -> Tensor:
        x = x if self.shift is None else x + self.shift
        return x if self.low is None else self.b.maximum(x, self.low)

    def _both(self, kind: str, x: Tensor | None, y: Tensor | None) -> Tensor | None:
        return y if x is None else x if y is None else self.b.elementwise(kind, x, y)


def derive_clamp(component: Component, steps: Steps, dtype: DType, infinity: float) -> Clamp:
    """Runs the step on clamps. `infinity` is a bound that no value reaches."""
    b, [state] = steps.b, component.states
    clamps = {state.before: Clamp(b)}
    for node in component.cycle:
        if node.kind == "select":
            choices = [
                clamps.get(x) or Clamp(b, high=steps.value(x).astype(dtype), live=b.constant(False, BOOL))
                for x in node.operands[1:]
            ]
            neutral = [(identity_of("add", dtype), dtype), (-infinity, dtype), (infinity, dtype), (True, BOOL)]
            parts = zip(choices[0].parts, choices[1].parts, neutral, strict=True)
            clamps[node] = Clamp(b, *(_chosen(b, steps.value(node.operands[0]), *part) for part in parts))
        elif node.kind == "reshape":
            clamps[node] = _reshaped(node, clamps[node.operands[0]])
        elif node.kind == "convert":
            clamps[node] = clamps[node.operands[0]]
        elif node.kind != "variable":
            earlier, other = sorted(node.operands, key=lambda operand: operand not in clamps)
            value = steps.value(other).astype(dtype)
            part = {"maximum": "low", "minimum": "high"}.get(node.kind, "shift")
            step = dataclasses.replace(Clamp(b), **{part: -value if node.kind == "subtract" else value})  # type: ignore[arg-type]
            clamps[node] = clamps[earlier].then(step)
    return clamps[state.after]


def _reshaped(node: Node, clamp: Clamp) -> Clamp:
    return clamp.map(lambda part: moved(clamp.b, node, [part]))


def _chosen(
    b: Builder, condition: Tensor, x: Tensor | None, y: Tensor | None, neutral: tuple[Scalar, DType]
) -> Tensor | None:
    if x is None and y is None:
        return None
    return b.select(condition, *(b.constant(*neutral) if part is None else part for part in (x, y)))
