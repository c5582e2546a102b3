"""Proves that indices are in range, from the ops that compute them.

One element of the indices is traced back into a graph of scalar terms, through data movement and calls, and
the terms are bounded by intervals. A term of the kind "size" is the size of the indexed dimension.
"""

import collections
import math
from typing import NamedTuple, TypeAlias

from shlo_patterns.analysis.intervals import is_within
from shlo_patterns.analysis.known_values import unbroadcast
from shlo_patterns.analysis.regions import only_selects
from shlo_patterns.analysis.terms import Bounds, Term
from shlo_patterns.core.attributes import comparison_direction, integers
from shlo_patterns.core.calls import callee
from shlo_patterns.core.constants import constant_array
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.ops import CONSTANTS, COPIED_OPERANDS, ELEMENTWISE
from shlo_patterns.core.types import DYNAMIC, I32, element_type, shape_of
from shlo_patterns.core.walking import body_of, made_by, producer, terminator_of

Slice: TypeAlias = tuple[int, int] | None
"""A dimension and one position in it, or None for all of a tensor."""

_MAX_TERMS = 160
_MAX_CALL_DEPTH = 8


def starts_in_range(indices: Value, at: Slice, operand: Value, dim: int, window: int) -> bool:
    """Whether a window that starts at any of `indices[at]` provably lies within dimension `dim` of `operand`."""
    graph, size = _Graph(operand, dim, window), shape_of(operand)[dim]
    root = graph.trace(_Element(indices, at))
    bounds = Bounds({})
    low, high = bounds[root]
    if low == high == 0 or window == DYNAMIC:  # A window must fit its operand, so it can start at 0.
        return low == high == 0
    return low >= 0 and (_room_after(root, bounds) >= window if size == DYNAMIC else high <= size - window)


class _Element(NamedTuple):
    """Any one element of `value[at]`. Two with equal `calls` and `moves` are at the same position."""

    value: Value
    at: Slice
    calls: tuple[Operation, ...] = ()
    moves: tuple[Operation, ...] = ()


class _Graph:
    """Traces breadth first, so that a long computation behind a clamp cannot hide the limits of that clamp."""

    def __init__(self, operand: Value, dim: int, window: int) -> None:
        self._indexed, self._window = (_unconverted(operand), dim), window
        self._terms: dict[_Element, Term] = {}
        self._pending: collections.deque[_Element] = collections.deque()

    def trace(self, element: _Element) -> Term:
        root = self._term(element)
        while self._pending and len(self._terms) < _MAX_TERMS:
            element = self._pending.popleft()
            self._expand(element, self._terms[element])
        return root

    def _term(self, element: _Element) -> Term:
        element = _through_calls(element)
        if element not in self._terms:
            dtype = element_type(element.value)
            self._terms[element] = Term(dtype.limits, dtype)
            self._pending.append(element)
        return self._terms[element]

    def _measures_operand(self, size: Operation) -> bool:
        return bool((_unconverted(size.operands[0]), size.attributes["dimension"].value) == self._indexed)

    def _expand(self, element: _Element, term: Term) -> None:
        value, at, calls, moves = element
        if (op := producer(value)) is None or 0 in shape_of(value):
            return
        name = op.name.removeprefix("stablehlo.")
        if op.name in CONSTANTS and (array := constant_array(value)) is not None:
            few = unbroadcast(array if at is None else array.swapaxes(0, at[0])[at[1], ...])
            term.limits = int(few.min()), int(few.max())
        elif name in ("iota", "dynamic_iota"):
            _count_below(term, shape_of(value)[op.attributes["iota_dimension"].value])
        elif name == "chlo.top_k" and value == op.results[1]:
            _count_below(term, shape_of(op.operands[0])[-1])
        elif name == "get_dimension_size" and self._measures_operand(op):
            term.kind, term.limits = "size", (self._window, I32.limits[1])
        elif op.name in ELEMENTWISE and all(map(_is_integral, op.operands)):
            term.kind, term.direction = name, comparison_direction(op) if name == "compare" else ""
            term.operands = [self._term(_Element(x, at if shape_of(x) else None, calls, moves)) for x in op.operands]
        elif name == "sort" or (name == "reduce" and only_selects(op, value.result_number)):
            sources = list(op.operands)[value.result_number :: len(op.results)]
            if all(source.type.element_type == value.type.element_type for source in sources):
                term.kind, term.operands = "any", [self._term(_Element(x, None, calls, (*moves, op))) for x in sources]
        elif op.name in COPIED_OPERANDS:
            term.kind = "any"
            term.operands = [self._term(_Element(*source, calls, (*moves, op))) for source in _sources(op, at)]


def _unconverted(value: Value) -> Value:
    """A back end may need another element type to read a size, which is still that of the same tensor."""
    while (convert := made_by(value, "convert")) is not None:
        value = convert.operands[0]
    return value


def _count_below(term: Term, size: int) -> None:
    if 0 < size <= term.limits[1] + 1:
        term.limits = 0, size - 1


def _is_integral(value: Value) -> bool:
    try:
        return not element_type(value).real.is_float
    except Decline:
        return False


def _through_calls(element: _Element) -> _Element:
    """Steps into the function that returns a value, and out to the call that passes it."""
    value, at, calls, moves = element
    while True:
        op = producer(value)
        if op is None and calls and value.owner == body_of(callee(calls[-1])):
            value, calls = calls[-1].operands[value.arg_number], calls[:-1]
        elif op is not None and op.name == "func.call" and len(calls) < _MAX_CALL_DEPTH:
            try:
                value, calls = terminator_of(body_of(callee(op))).operands[value.result_number], (*calls, op)
            except Decline:
                break
        else:
            break
    return _Element(value, at, calls, moves)


def _sources(move: Operation, at: Slice) -> list[tuple[Value, Slice]]:
    """The slices of its operands that an op copies `at` a slice of its result."""
    operands = list(move.operands)[COPIED_OPERANDS[move.name]]
    if at is None:
        return [(operand, None) for operand in operands]
    (dim, position), source, shape = at, shape_of(operands[0]), shape_of(move.results[0])
    match move.name.removeprefix("stablehlo."):
        case "concatenate" if move.attributes["dimension"].value != dim:
            return [(operand, at) for operand in operands]
        case "concatenate" if shape[dim] != DYNAMIC and all(shape_of(x)[dim] != DYNAMIC for x in operands):
            for part in operands:
                if position < shape_of(part)[dim]:
                    return [(part, (dim, position))]
                position -= shape_of(part)[dim]
        case "broadcast_in_dim" | "dynamic_broadcast_in_dim" if dim in (dims := integers(move, "broadcast_dimensions")):
            if source[dims.index(dim)] > 1:
                return [(operands[0], (dims.index(dim), position))]
        case "transpose":
            return [(operands[0], (integers(move, "permutation")[dim], position))]
        case "slice":
            start, stride = (integers(move, name)[dim] for name in ("start_indices", "strides"))
            return [(operands[0], (dim, start + position * stride))]
        case "reshape" if DYNAMIC not in source + shape:
            for old, size in enumerate(source):
                if size == shape[dim] and math.prod(source[old:]) == math.prod(shape[dim:]):
                    return [(operands[0], (old, position))]
        case "set_dimension_size":
            return [(operands[0], at)]
    return [(operand, None) for operand in operands]


def _room_after(term: Term, bounds: Bounds, depth: int = 0) -> float:
    """A number n for which the term is at most the dynamic size less n; minus infinity if none is known."""
    if term.kind == "size" or depth > 12:
        return 0 if term.kind == "size" else -math.inf
    rooms = [_room_after(operand, bounds, depth + 1) for operand in term.operands]
    match term.kind:
        case "any" | "select":
            return min(rooms[-2:] if term.kind == "select" else rooms)
        case "minimum" | "clamp":
            return max(rooms) if term.kind == "minimum" else rooms[-1]
        case "convert" if is_within(bounds[term.operands[0]], term.limits):
            return rooms[0]
        case "add" | "subtract" if bounds[term] != term.limits:  # Otherwise it may have wrapped.
            low, high = bounds[term.operands[1]]
            return rooms[0] + (low if term.kind == "subtract" else -high)
    return -math.inf
