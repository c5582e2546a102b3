"""`Recurrence`: the algebra in which a component's step is associative."""

import math
from dataclasses import dataclass

import numpy as np

from shlo_patterns.analysis.loops.components import Component
from shlo_patterns.analysis.loops.graph import Node
from shlo_patterns.analysis.loops.loop import Loop
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.identities import identity_of
from shlo_patterns.core.types import F32, I32, Array, DType, integer_type
from shlo_patterns.emit.scans import Maps
from shlo_patterns.scan.algebras.affine.coefficients import Numbers
from shlo_patterns.scan.algebras.affine.constant_steps import constant_coefficient
from shlo_patterns.scan.algebras.affine.derivation import derive
from shlo_patterns.scan.algebras.choices import derive_choice, is_choosing
from shlo_patterns.scan.algebras.clamped import derive_clamp, is_clamping
from shlo_patterns.scan.algebras.lanes import Layout, layout_of
from shlo_patterns.scan.algebras.ranges import largest_magnitude
from shlo_patterns.scan.algebras.semirings import HOLD, ORDERS, Semiring, semirings_for
from shlo_patterns.scan.batching.values import Steps

MAX_ORDER = 128
"""How many elements of a state may mix. A step of the scan costs the cube of that."""

CLAMPED = Semiring("clamped sum", None)
CHOSEN = Semiring("choice", None)
"""These two stand for the algebras of `Clamp` and `Choice`, which are no semirings."""


@dataclass(frozen=True, eq=False)
class Recurrence:
    component: Component
    layout: Layout
    semiring: Semiring
    dtype: DType
    """The type that the scan computes in."""
    infinity: float | None
    """For integers under a maximum or a minimum, a value that stands in for infinity and has room for sums."""
    constant: Array | None
    """The coefficient, if it is a float that the pass can work out."""

    @property
    def reorders(self) -> Node | None:
        """An op whose rounding the scan changes."""
        exact = ("maximum", "minimum", "select", "choose")
        reduces = self.semiring.plus == "add"
        rounding = (
            node
            for node in self.component.cycle
            if (node.is_elementwise and node.kind not in exact) or (reduces and node.kind in ("reduce", "dot_general"))
        )
        return next(rounding, None) if self.dtype.real.is_float else None

    @property
    def is_monoid(self) -> bool:
        """Whether each step combines the state with a value by one commutative op."""
        plain = all(
            node.kind in (self.semiring.plus, "convert", "reshape", "variable") for node in self.component.cycle
        )
        return plain and bool(self.semiring.plus) and not self.semiring.times

    @property
    def growth(self) -> float:
        """By what factor a constant coefficient makes the state grow with each step, in the long run."""
        if self.constant is None:
            return 0
        return float(abs(self.constant if self.layout.order == 1 else np.linalg.eigvals(self.constant)).max())

    def maps(self, steps: Steps, *, guarded: bool) -> Maps:
        semiring, dtype = self.semiring, self.dtype
        if semiring is CLAMPED:
            return derive_clamp(self.component, steps, dtype, self.infinity or math.inf)
        if semiring is CHOSEN:
            return derive_choice(self.component, steps, dtype)
        zero = identity_of(semiring.plus, dtype)
        if self.infinity:
            zero = self.infinity if semiring.plus == "minimum" else -self.infinity
        numbers = Numbers(steps.b, semiring, dtype, zero, guarded and semiring.is_ring and dtype.real.is_float)
        return derive(self.component, self.layout, numbers, steps, self.constant)


def recurrence_of(component: Component, loop: Loop) -> Recurrence:
    """Declines a step that is associative in none of the algebras, and names the op in the way."""
    layout = layout_of(component)
    dtype = _accumulator(component)
    semiring = _algebra(component, layout, dtype)
    if layout.order > MAX_ORDER:
        raise Decline(f"{layout.order} elements of its state mix with each other; the limit is {MAX_ORDER}")
    infinity = None
    kinds = {node.kind for node in component.cycle}
    if dtype.is_integer and semiring in (*ORDERS, CLAMPED) and kinds & {"add", "subtract", "convert"}:
        dtype = integer_type(max(I32.bits, *(node.dtype.bits for node in component.cycle)))
        infinity = 1 << dtype.bits - 2
        if largest_magnitude(component, loop) >= infinity // 2:
            raise Decline(f"sums of what {component.cycle[-1]} adds may wrap around in {dtype}")
    constant = constant_coefficient(component, layout) if semiring.is_ring and dtype.real.is_float else None
    return Recurrence(component, layout, semiring, dtype, infinity, constant)


def _accumulator(component: Component) -> DType:
    """Declines a step in which the state passes through a type that cannot hold it."""
    carried = max((state.before.dtype for state in component.states), key=lambda dtype: dtype.bits)
    for node in component.cycle:
        dtype = node.dtype
        wider = dtype.bits > carried.bits and dtype.kind == carried.kind
        holds = dtype == carried or wider or (dtype.is_integer and carried.is_integer and dtype.bits >= carried.bits)
        if not holds and node.kind in ("convert", "dot_general"):
            raise Decline(f"{node} narrows the state from {carried} to {dtype}")
    if not carried.real.is_float:
        return carried
    return max(F32, *(node.dtype for node in component.cycle), key=lambda dtype: dtype.bits)


def _algebra(component: Component, layout: Layout, dtype: DType) -> Semiring:
    variables = component.variables
    ops = [node for node in component.cycle if node.kind != "variable"]
    candidates = [semiring for semiring in semirings_for(dtype) if semiring.times or layout.order == 1]
    obstacles = []
    for semiring in candidates:
        obstacle = next((node for node in ops if not semiring.role(node, variables)), None)
        if obstacle is None:
            return semiring
        obstacles.append(obstacle)
    if layout.order == 1 and not dtype.is_complex and all(is_clamping(node, variables) for node in ops):
        return CLAMPED
    if layout.order == 1 and is_choosing(component):
        return CHOSEN
    # Blame the op that stops the algebra that gets furthest.
    obstacle = max(obstacles, key=lambda node: node.serial)
    for node in ops:
        if node.kind in ("gather", "read", "write") and not HOLD.role(node, variables):
            raise Decline(f"the address of {node} depends on the state")
    if obstacle.kind == "compare":
        raise Decline(f"{obstacle} tests the state")
    raise Decline(f"the step is not linear or associative in its state, because of {obstacle}")
