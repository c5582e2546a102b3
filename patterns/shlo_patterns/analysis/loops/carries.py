"""`LoopGraph`: any `while` as a test and carries."""

from typing import NamedTuple

from shlo_patterns.analysis.loops.graph import Graph, Kind, Node
from shlo_patterns.analysis.loops.reading import Reader
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation
from shlo_patterns.core.walking import body_of


class Carry(NamedTuple):
    """A value of a `while`: as a step finds it, as the step leaves it, and before the first step."""

    before: Node
    after: Node
    initial: Node


class LoopGraph:
    """The condition and the body of a `while`, read into one graph. The body may hold unknown values."""

    def __init__(self, op: Operation) -> None:
        self.op = op
        self.graph = graph = Graph()
        self.reader = reader = Reader(graph)
        initials = [reader.outside(value) for value in op.operands]
        befores = [x if x.kind == Kind.UNKNOWN else graph.variable(x) for x in initials]
        obstacles = len(reader.obstacles)
        [test] = reader.block(body_of(op, 0), befores)
        if reader.obstacles[obstacles:]:
            raise Decline(f"in its condition, {reader.obstacles[obstacles]}")
        afters = reader.block(body_of(op, 1), befores)
        unchanged = {x: initial for x, after, initial in zip(befores, afters, initials, strict=True) if after is x}
        self.test, *nodes = graph.rebuild([test, *befores, *afters], lambda old, new: unchanged.get(old, new))
        self.carries = [Carry(*carry) for carry in zip(nodes, nodes[len(initials) :], initials, strict=False)]
        self.changing = {carry.before: carry for carry in self.carries if carry.before.kind == Kind.VARIABLE}
        """The carries that a step changes, by their variables."""

    @property
    def relies_on(self) -> tuple[Operation, ...]:
        """The ops before the loop from which facts were taken."""
        return tuple(op for op in self.reader.consulted if op.name != "stablehlo.constant")
