"""Bounds the integers of a step by intervals."""

from collections.abc import Mapping, Sequence

from shlo_patterns.analysis.known_values import unbroadcast
from shlo_patterns.analysis.loops.graph import Kind, Node, picked_operands
from shlo_patterns.analysis.loops.progressions import Progression, reduction_kind
from shlo_patterns.core.constants import constant_array, constant_scalar

Range = tuple[int, int]


def wrapped_range(node: Node, ranges: Mapping[Node, Range], steps: int) -> Range:
    found = unwrapped_range(node, ranges, steps)
    return found if fits(found, node) else node.dtype.limits


def unwrapped_range(node: Node, ranges: Mapping[Node, Range], steps: int) -> Range:
    if not (node.dtype.is_integer or node.dtype.is_bool) or any(x.dtype.real.is_float for x in node.operands):
        return node.dtype.limits
    operands = [ranges[operand] for operand in picked_operands(node) or node.operands]
    (a, b), (c, d) = (operands[0], operands[-1]) if operands else [node.dtype.limits] * 2
    match node.kind:
        case Kind.NUMBER | Kind.COUNTER:
            return Progression(node.number, node.stride).bounds(steps)
        case Kind.OUTSIDE if (splat := constant_scalar(node.value)) is not None:
            return int(splat), int(splat)
        case "constant" | Kind.OUTSIDE if node.size and (array := constant_array(node.value)) is not None:
            return int(unbroadcast(array).min()), int(unbroadcast(array).max())
        case "add" if node.dtype.is_integer:
            return a + c, b + d
        case "subtract":
            return a - d, b - c
        case "negate":
            return -b, -a
        case "multiply":
            return hull([(x * y, x * y) for x in (a, b) for y in (c, d)])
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
            return hull(operands)
        case kind if picked_operands(node) or (kind == "convert" and node.dtype.is_integer):
            return hull(operands)
    return node.dtype.limits


def hull(ranges: Sequence[Range]) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def fits(found: Range, node: Node) -> bool:
    return node.dtype.limits[0] <= found[0] and found[1] <= node.dtype.limits[1]
