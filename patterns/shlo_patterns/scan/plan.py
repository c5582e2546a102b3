"""`ScanPlan`: every decision about raising one loop, made before anything is built."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shlo_patterns.analysis.loops.components import Component
from shlo_patterns.analysis.loops.graph import Node, in_order
from shlo_patterns.analysis.loops.loop import Loop
from shlo_patterns.analysis.loops.stores import Store
from shlo_patterns.core.errors import Decline
from shlo_patterns.emit.scans import Form
from shlo_patterns.scan.algebras.algebra import Algebra
from shlo_patterns.scan.algebras.table import algebra_of
from shlo_patterns.scan.batching.values import can_batch
from shlo_patterns.scan.costs import choose_form, require_gain_on_cpu
from shlo_patterns.scan.options import ScanOptions

MAX_ELEMENTS = 1 << 31
"""The largest tensor that holding a value for all steps may take."""


@dataclass(frozen=True)
class Stage:
    """How one component is solved."""

    component: Component
    algebra: Algebra | None
    """None for a state that only repeats, with a delay, a value that does not depend on it."""
    form: Form
    every_step: bool
    """Whether more than the last state is needed."""


@dataclass(frozen=True)
class ScanPlan:
    loop: Loop
    stages: Sequence[Stage]

    @property
    def algebras(self) -> list[Algebra]:
        return [stage.algebra for stage in self.stages if stage.algebra]

    @property
    def reorders_floats(self) -> bool:
        return not self.loop.exact or any(algebra.reorders for algebra in self.algebras)

    def __str__(self) -> str:
        parts = [_describe(stage, stage.algebra) for stage in self.stages if stage.algebra]
        summary = f"{self.loop.steps} steps raised to {', '.join(dict.fromkeys(parts)) or 'a map'}"
        return "; ".join(dict.fromkeys([summary, *(algebra.caveat for algebra in self.algebras if algebra.caveat)]))


def _describe(stage: Stage, algebra: Algebra) -> str:
    order = f" of order {algebra.layout.order}" * (algebra.layout.order > 1)
    if stage.every_step:
        return f"a scan ({algebra.name}{order}, {stage.form})"
    return f"a reduction ({algebra.name}{order})"


def is_moving(store: Store) -> bool:
    return any(start.varies for start in store.starts)


def plan_for(loop: Loop, options: ScanOptions) -> ScanPlan:
    algebras = {component: algebra_of(component, loop, options) for component in loop.components if _recurs(component)}
    if not options.reassociate:
        _require_exact(loop, algebras)
    batched = _batched_nodes(loop)
    for node in batched:
        if not can_batch(node):
            raise Decline(f"{node} cannot be done for all steps at once")
        if node.varies and node.size * loop.steps > MAX_ELEMENTS:
            raise Decline(f"{node} would take {node.size * loop.steps} elements for all steps at once")
    for component, found in algebras.items():
        layout, inputs = found.layout, _inputs(component)
        size = found.elements * loop.steps
        if layout.order > 1 and size > MAX_ELEMENTS and any(node.varies for node in inputs):
            raise Decline(f"the matrices of a state of order {layout.order} would take {size} elements")
    needed, stages = frozenset(batched), []
    for component in loop.components:
        algebra = algebras.get(component)
        form = choose_form(algebra, loop, options) if algebra else Form("tree")
        stages.append(Stage(component, algebra, form, not needed.isdisjoint(component.variables)))
    if options.target == "cpu" and options.form == "auto":
        require_gain_on_cpu([(s.algebra, s.form, s.every_step) for s in stages if s.algebra], loop, options)
    return ScanPlan(loop, stages)


def _recurs(component: Component) -> bool:
    return any(node.size for node in component.cycle)


def _inputs(component: Component) -> list[Node]:
    return [x for node in component.cycle for x in node.operands if not x.depends_on(component.variables)]


def _require_exact(loop: Loop, algebras: Mapping[Component, Algebra]) -> None:
    for algebra in algebras.values():
        if algebra.reorders:
            raise Decline(f"a scan would reorder the float arithmetic of {algebra.reorders}, and reassociate is off")
    if not loop.exact:
        raise Decline("it adds zeros to a whole array, which changes -0, and reassociate is off")


def _batched_nodes(loop: Loop) -> list[Node]:
    """The nodes whose values are needed at every step, and those of the last step that come from no scan."""
    solved = {state.after for component in loop.components if component.cycle for state in component.states}
    roots = [store.value for result in loop.results for store in result.stores if is_moving(store)]
    lasts = [x for result in loop.results for x in (result.node, *(store.value for store in result.stores))]
    roots += [node for node in lasts if node not in solved and node.has_state]
    for component in loop.components:
        roots += _inputs(component)
        roots += [state.before for state in component.states if state.delay > 1]
        roots += [state.after for state in component.states if not component.cycle]
    return in_order(roots) + [node for node in in_order(lasts) if not node.has_state and not can_batch(node)]
