"""Finds the dimensions of a component's states along which nothing mixes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shlo_patterns.analysis.loops.components import Component
from shlo_patterns.analysis.loops.graph import Kind, Node
from shlo_patterns.core.dims import GatherDims

_Axis = tuple[Node, int]


@dataclass(frozen=True)
class StateLayout:
    """Each lane is a recurrence of its own on a vector, which holds the mixing elements of all the states."""

    shapes: Sequence[Sequence[int]]
    lanes: Sequence[Sequence[int]]
    """For each state, its dimensions that are lanes, in one order for all."""

    def mixing(self, state: int) -> list[int]:
        return [dim for dim in range(len(self.shapes[state])) if dim not in self.lanes[state]]

    @property
    def widths(self) -> list[int]:
        return [math.prod(shape[dim] for dim in self.mixing(i)) for i, shape in enumerate(self.shapes)]

    @property
    def order(self) -> int:
        """The length of the vector."""
        return sum(self.widths)

    @property
    def lane_count(self) -> int:
        return math.prod(self.shapes[0][dim] for dim in self.lanes[0])


def layout_of(component: Component) -> StateLayout:
    """Joins the axes that ops pass through. A lane is a set of joined axes of which every node has just one."""
    states, cycle = component.states, component.cycle
    shapes = [state.before.shape for state in states]
    if len(states) == 1 and all(x.is_elementwise or x.kind in ("reshape", Kind.VARIABLE) for x in cycle):
        return StateLayout(shapes, [range(len(shapes[0]))])
    leaders: dict[_Axis, _Axis] = {}

    def leader(axis: _Axis) -> _Axis:
        while axis in leaders:
            leaders[axis] = leaders.get(leaders[axis], leaders[axis])
            axis = leaders[axis]
        return axis

    joined = [((s.before, dim), (s.after, dim)) for s in states for dim in range(len(s.before.shape))]
    broken: list[_Axis] = []
    for node in cycle:
        for index, operand in enumerate(node.operands):
            if operand.depends_on(component.variables):
                passed = dict(passed_through(node, index))
                joined += [((operand, dim), (node, to)) for dim, to in passed.items()]
                broken += [(operand, dim) for dim in range(len(operand.shape)) if dim not in passed]
    for first, second in joined:
        if leader(first) != leader(second):
            leaders[leader(first)] = leader(second)
    nodes = [*(state.before for state in states), *cycle]
    axes = [[leader((node, dim)) for dim in range(len(node.shape))] for node in nodes]
    mixing = set(map(leader, broken))
    lanes = [axis for axis in axes[0] if axis not in mixing and all(own.count(axis) == 1 for own in axes)]
    return StateLayout(shapes, [[own.index(lane) for lane in lanes] for own in axes[: len(states)]])


def unbroadcast_node(node: Node) -> tuple[Node, tuple[int, ...]]:
    """The node that another only repeats, and where its dimensions of more than one element lie in that other."""
    places = {dim: dim for dim, size in enumerate(node.shape) if size > 1}
    while node.kind in ("broadcast_in_dim", "reshape"):
        source, passed = node.operands[0], dict(passed_through(node, 0))
        if not all(dim in passed for dim, size in enumerate(source.shape) if size > 1):
            break
        node, places = source, {dim: places[passed[dim]] for dim, size in enumerate(source.shape) if size > 1}
    return node, tuple(places.values())


def passed_through(node: Node, index: int) -> Iterator[tuple[int, int]]:
    """The dimensions of an operand whose positions the result keeps, each with its place in the result."""
    source = node.operands[index].shape
    dims = range(len(source))
    match node.kind:
        case "broadcast_in_dim":
            pairs = list(enumerate(node.dims))
        case "transpose":
            pairs = [(dim, to) for to, dim in enumerate(node.dims)]
        case "reshape":
            places = {(math.prod(node.shape[:to]), size): to for to, size in enumerate(node.shape)}
            pairs = [(dim, places[key]) for dim in dims if (key := (math.prod(source[:dim]), source[dim])) in places]
        case "reduce":
            reduced = list(node.op.attributes["dimensions"])
            pairs = [(dim, to) for to, dim in enumerate(dim for dim in dims if dim not in reduced)]
        case "dot_general":
            batch, contracted = node.dot_dims[index::2]
            free = [dim for dim in dims if dim not in (*batch, *contracted)]
            first = len(node.shape) - len(free) if index else len(batch)
            pairs = [*zip(batch, dims, strict=False), *((dim, first + i) for i, dim in enumerate(free))]
        case "gather":
            numbers = GatherDims.from_op(node.op)
            batch = [dim for dim in range(len(node.shape)) if dim not in numbers.offset_dims]
            pairs = (
                [*zip((dim for dim in dims if dim != numbers.index_vector_dim), batch, strict=True)] if index else []
            )
        case "reverse":
            pairs = [(dim, dim) for dim in dims if dim not in node.dims]
        case "pad":
            pairs = [(dim, dim) for dim in dims if not any(node.per_dim[dim])]
        case Kind.WRITE:
            pairs = [(dim, dim) for dim in dims if node.operands[1].shape[dim] == node.shape[dim]]
        case kind:
            pairs = [(dim, dim) for dim in dims if node.is_elementwise or kind in ("concatenate", "slice", Kind.READ)]
    return ((dim, to) for dim, to in pairs if source[dim] == node.shape[to])
