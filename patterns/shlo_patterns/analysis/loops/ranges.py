"""Bounds the integers of a step by intervals."""

from collections.abc import Iterator, Mapping, Sequence

from shlo_patterns.analysis.known_values import unbroadcast
from shlo_patterns.analysis.loops.graph import Kind, Node, picked_operands
from shlo_patterns.analysis.loops.reading import Reader
from shlo_patterns.analysis.regions import reduction_kind
from shlo_patterns.core.constants import constant_array, constant_scalar
from shlo_patterns.core.walking import body_of, producer, terminator_of

Range = tuple[int, int]
MIRRORED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE", "EQ": "EQ", "NE": "NE"}
NEGATED = {"LT": "GE", "LE": "GT", "GT": "LE", "GE": "LT", "EQ": "NE", "NE": "EQ"}
_MAX_DEPTH = 60
_ANY = -(1 << 64), 1 << 64


class Ranges:
    """The range of all the elements of a node, over `steps` steps. It follows values to their definitions."""

    def __init__(self, reader: Reader, steps: int = 1, assumed: Mapping[Node, Range] | None = None) -> None:
        self._reader, self._steps, self._known, self._depth = reader, steps, dict(assumed or {}), 0

    def of(self, node: Node) -> Range:
        if node not in self._known:
            if not (node.dtype.is_integer or node.dtype.is_bool):
                return _ANY  # An unknown node has no true type, and may stand for any integer.
            if self._depth == _MAX_DEPTH:
                return node.dtype.limits
            self._depth += 1
            self._known[node] = found if fits(found := self._evaluate(node), node) else node.dtype.limits
            self._depth -= 1
        return self._known[node]

    def constant(self, node: Node) -> int | None:
        low, high = self.of(node)
        return low if low == high else None

    def given(self, compare: Node, *, holds: bool) -> Iterator[tuple[Node, Range]]:
        """The operands of a comparison of integers, with their ranges where it holds, or where it does not."""
        if compare.kind != "compare" or not compare.operands[0].dtype.is_integer:
            return
        direction = compare.direction if holds else NEGATED[compare.direction]
        for (x, y), way in (compare.operands, direction), (compare.operands[::-1], MIRRORED[direction]):
            (low, high), (least, most) = self.of(x), self.of(y)
            if way in ("LT", "LE", "EQ"):
                high = min(high, most - (way == "LT"))
            if way in ("GT", "GE", "EQ"):
                low = max(low, least + (way == "GT"))
            if way == "NE" and least == most:
                low, high = low + (low == least), high - (high == least)
            yield self._reader.defined(x), (low, high)

    def _evaluate(self, node: Node) -> Range:
        if (definition := self._reader.defined(node)) is not node:
            return self.of(definition)
        if node.kind == "compare":
            can_be = [all(low <= high for _, (low, high) in self.given(node, holds=x)) for x in (False, True)]
            return int(not can_be[0]), int(can_be[1])
        if node.kind == "select":
            condition, *choices = map(self._reader.defined, node.operands)
            outcomes = [holds for holds in (True, False) if holds in self.of(condition)]
            narrowed = [dict(self.given(condition, holds=holds)).get(choices[not holds]) for holds in outcomes]
            return hull([found or self.of(choices[not x]) for found, x in zip(narrowed, outcomes, strict=True)])
        if node.kind == "reduce" and (sources := _chosen_among(node)):
            return hull([*map(self.of, sources)])
        return wrapped_range(node, {x: self.of(x) for x in node.operands}, self._steps)


def _chosen_among(reduce: Node) -> Sequence[Node]:
    """For a result of a `reduce` that only selects, as the index of an argmax does, its operand and its start."""
    body, count = body_of(reduce.op), len(reduce.op.results)
    slot = list(reduce.op.results).index(reduce.value)
    choice = producer(terminator_of(body).operands[slot])
    selects = choice and choice.name == "stablehlo.select"
    is_choice = selects and choice and set(list(choice.operands)[1:]) == set(list(body.arguments)[slot::count])
    return reduce.operands[slot : 2 * count : count] if is_choice else ()


def wrapped_range(node: Node, ranges: Mapping[Node, Range], steps: int) -> Range:
    """The range of a node in its own type, from those of its operands."""
    found = unwrapped_range(node, ranges, steps)
    return found if fits(found, node) else node.dtype.limits


def unwrapped_range(node: Node, ranges: Mapping[Node, Range], steps: int) -> Range:
    """The range that a node would have if its integers were unbounded."""
    if not (node.dtype.is_integer or node.dtype.is_bool) or any(x.dtype.real.is_float for x in node.operands):
        return node.dtype.limits
    operands = [ranges[operand] for operand in picked_operands(node) or node.operands]
    (a, b), (c, d) = (operands[0], operands[-1]) if operands else [node.dtype.limits] * 2
    is_plain_reduction = node.kind == "reduce" and len(operands) == 2
    match f"reduce {reduction_kind(node.op)}" if is_plain_reduction else node.kind:
        case Kind.NUMBER | Kind.COUNTER:
            return hull([(x, x) for x in (node.number, node.number + node.stride * (steps - 1))])
        case Kind.OUTSIDE if (splat := constant_scalar(node.value)) is not None:
            return int(splat), int(splat)
        case "constant" | Kind.OUTSIDE if node.size and (array := constant_array(node.value)) is not None:
            array = unbroadcast(array)
            return int(array.min()), int(array.max())
        case "iota":
            return 0, max(node.shape[node.dims[0]] - 1, 0)
        case "add" if node.dtype.is_integer:
            return a + c, b + d
        case "subtract":
            return a - d, b - c
        case "negate":
            return -b, -a
        case "abs":
            return max(a, -b, 0), max(-a, b)
        case "multiply":
            return hull([(x * y, x * y) for x in (a, b) for y in (c, d)])
        case "divide" if c > 0:
            return hull([(x // y if x >= 0 else -(-x // y),) * 2 for x in (a, b) for y in (c, d)])
        case "shift_right_arithmetic" | "shift_right_logical" if _shifts_plainly(node, (a, b), (c, d)):
            return min(a >> c, a >> d), max(b >> c, b >> d)
        case "shift_right_logical" if 0 < c <= d < node.dtype.bits:
            return 0, (1 << node.dtype.bits - c) - 1
        case "maximum":
            return max(a, c), max(b, d)
        case "minimum":
            return min(a, c), min(b, d)
        case "clamp":
            return min(max(a, operands[1][0]), c), min(max(b, operands[1][1]), d)
        case "sign":
            return (a > 0) - (a < 0), (b > 0) - (b < 0)
        case "remainder" if c > 0:
            return 1 - d if a < 0 else 0, d - 1
        case "and" | "or" if node.dtype.is_bool:
            return (min(a, c), min(b, d)) if node.kind == "and" else (max(a, c), max(b, d))
        case "not" if node.dtype.is_bool:
            return 1 - b, 1 - a
        case "and" if max(a, c) >= 0:
            return 0, min(high for low, high in operands if low >= 0)
        case "reduce maximum" | "reduce minimum":
            return hull(operands)
        case "reduce and" if node.dtype.is_bool and node.operands[0].size:
            return min(a, c), min(b, d)
        case "reduce add" if node.dtype.is_integer and node.size and c == d == 0:
            terms = node.operands[0].size // node.size
            return a * terms, b * terms
        case kind if picked_operands(node) or (kind == "convert" and node.dtype.is_integer):
            return hull(operands)
    return node.dtype.limits


def _shifts_plainly(node: Node, value: Range, amount: Range) -> bool:
    """Whether a shift to the right is a floored division by a power of two."""
    is_logical = node.kind == "shift_right_logical"
    keeps_sign = value[0] >= 0 if is_logical else not node.dtype.is_unsigned
    return keeps_sign and 0 <= amount[0] <= amount[1] < node.dtype.bits


def hull(ranges: Sequence[Range]) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def fits(found: Range, node: Node) -> bool:
    return node.dtype.limits[0] <= found[0] and found[1] <= node.dtype.limits[1]
