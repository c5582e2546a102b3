"""Bounds the integers of a step, to show that a sum under a maximum or a minimum never wraps."""

from collections.abc import Sequence

from shlo_patterns.analysis.known_values import unbroadcast
from shlo_patterns.analysis.loops.components import Component
from shlo_patterns.analysis.loops.graph import Node, in_order
from shlo_patterns.analysis.loops.loop import Loop
from shlo_patterns.analysis.loops.progressions import Progression, reduction_kind
from shlo_patterns.core.constants import constant_array, constant_scalar
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.types import I32, DType, integer_type
from shlo_patterns.scan.batching.compact import picked_operands

_Range = tuple[int, int]
_WIDENINGS = 3


def room_for_sums(component: Component, loop: Loop, dtype: DType) -> tuple[DType, int | None]:
    """For a step with a maximum or minimum: the type to compute in, and for integer sums a stand-in for infinity."""
    if not dtype.is_integer or not any(node.kind in ("add", "subtract", "convert") for node in component.cycle):
        return dtype, None
    dtype = integer_type(max(I32.bits, *(node.dtype.bits for node in component.cycle)))
    infinity = 1 << dtype.bits - 2
    if _largest_magnitude(component, loop) >= infinity // 2:
        raise Decline(f"sums of what {component.cycle[-1]} adds may wrap around in {dtype}")
    return dtype, infinity


def _largest_magnitude(component: Component, loop: Loop) -> int:
    """A bound on every value, and on every sum of what successive steps add. Declines if the loop may wrap."""
    steps = loop.steps
    state = _hull([_range_of(member.past(member.delay), loop) for member in component.states])
    ranges = _ranges(component, steps, state)
    addends = [
        ranges[operand]
        for node in component.cycle
        for operand in node.operands
        if node.kind in ("add", "subtract") and not operand.depends_on(component.variables)
    ]
    drift = steps * sum(max(map(abs, addend)) for addend in addends)
    for _ in range(_WIDENINGS):
        ranges = _ranges(component, steps, state)
        previous, state = state, _hull([state, *(ranges[s.after] for s in component.states)])
    # A side that still moves is held by nothing but the number of steps.
    inputs = [ranges[x] for node in component.cycle for x in _values(node)]
    low, high = _hull([state, *inputs])
    state = low - drift if state[0] < previous[0] else state[0], high + drift if state[1] > previous[1] else state[1]
    ranges = _ranges(component, steps, state)
    for node in component.cycle:
        if node.kind != "variable" and not _fits(ranges[node], node):
            raise Decline(f"{node} may wrap around in {node.dtype}, which a maximum or minimum does not commute with")
    return max(map(abs, (*state, low, high))) + drift


def _range_of(past: Node, loop: Loop) -> _Range:
    """The range of the carry that a state's past is, or is read from."""
    source = loop.sources.get(past.operands[0] if past.kind == "read" else past)
    return past.dtype.limits if source is None else _bounded(source, {}, 1)


def _values(node: Node) -> Sequence[Node]:
    return picked_operands(node) or node.operands


def _ranges(component: Component, steps: int, state: _Range) -> dict[Node, _Range]:
    """The range of each node. On the cycle it is that of unbounded integers."""
    ranges = dict.fromkeys(component.variables, state)
    for node in in_order(component.cycle, lambda node: node not in component.variables):
        on_cycle = node.depends_on(component.variables)
        ranges[node] = _unbounded(node, ranges, steps) if on_cycle else _bounded(node, ranges, steps)
    return ranges


def _bounded(node: Node, ranges: dict[Node, _Range], steps: int) -> _Range:
    found = _unbounded(node, ranges, steps)
    return found if _fits(found, node) else node.dtype.limits


def _unbounded(node: Node, ranges: dict[Node, _Range], steps: int) -> _Range:
    if not (node.dtype.is_integer or node.dtype.is_bool) or any(x.dtype.real.is_float for x in node.operands):
        return node.dtype.limits
    operands = [ranges[operand] for operand in _values(node)]
    (a, b), (c, d) = (operands[0], operands[-1]) if operands else [node.dtype.limits] * 2
    match node.kind:
        case "number" | "counter":
            return Progression(*node.params).bounds(steps)
        case "outside" if (splat := constant_scalar(node.value)) is not None:
            return int(splat), int(splat)
        case "constant" | "outside" if node.size and (array := constant_array(node.value)) is not None:
            return int(unbroadcast(array).min()), int(unbroadcast(array).max())
        case "add" if node.dtype.is_integer:
            return a + c, b + d
        case "subtract":
            return a - d, b - c
        case "negate":
            return -b, -a
        case "multiply":
            return _hull([(x * y, x * y) for x in (a, b) for y in (c, d)])
        case "maximum":
            return max(a, c), max(b, d)
        case "minimum":
            return min(a, c), min(b, d)
        case "clamp":
            return min(max(a, operands[1][0]), c), min(max(b, operands[1][1]), d)
        case "sign":
            return max(-1, min(a, 0)), 1
        case "remainder" if c > 0:
            return -d if a < 0 else 0, d
        case "and" if max(a, c) >= 0:
            return 0, min(high for low, high in operands if low >= 0)
        case "reduce" if reduction_kind(node) in ("maximum", "minimum"):
            return _hull(operands)
        case kind if picked_operands(node) or (kind == "convert" and node.dtype.is_integer):
            return _hull(operands)
    return node.dtype.limits


def _hull(ranges: Sequence[_Range]) -> _Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def _fits(found: _Range, node: Node) -> bool:
    return node.dtype.limits[0] <= found[0] and found[1] <= node.dtype.limits[1]
