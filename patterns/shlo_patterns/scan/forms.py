"""The forms of a scan, written against any steps that compose associatively."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, Self

import numpy as np

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.constants import dense_attribute
from shlo_patterns.core.tensor import Scalar, Tensor
from shlo_patterns.core.types import I64
from shlo_patterns.scan.compact import reshaped

FormName = Literal["tree", "blocked", "reduce-window", "chlo"]


class Monoid(NamedTuple):
    """Steps that combine the state with `values` by one commutative elementwise op."""

    kind: str
    identity: Scalar
    values: Tensor


class Maps(Protocol):
    """A sequence of functions of the state, held in compact tensors."""

    def map(self, move: Callable[[Tensor], Tensor]) -> Self:
        """The same move on each of the tensors."""

    def then(self, later: Self) -> Self:
        """The composition of each function with the one at its place in `later`."""

    def settled(self) -> Self:
        """The same functions, tidied after a run of compositions."""

    def closed(self, state: Tensor) -> Self:
        """The same functions, in the tensors that their compositions have."""

    def apply(self, state: Tensor) -> Tensor: ...

    def as_monoid(self) -> Monoid | None: ...


@dataclass(frozen=True)
class Form:
    name: FormName
    block: int = 2
    """How many neighbours a level of the scan composes."""

    def __str__(self) -> str:
        return f"blocks of {self.block}" if self.name == "blocked" else self.name


def every_state(b: Builder, form: Form, maps: Maps, count: int, initial: Tensor) -> Tensor:
    """The state after each of `count` steps. `initial` has its full shape, behind a dimension of size 1."""
    if form.name == "reduce-window" and (monoid := maps.as_monoid()):
        return b.elementwise(monoid.kind, initial, _reduce_window(b, monoid, count))
    if form.name == "chlo" and count > 1:
        return _prefixes_by_chlo(b, maps.closed(initial), count).apply(initial)
    return _blocked(b, maps, count, initial, form.block)


def last_state(b: Builder, form: Form, maps: Maps, count: int, initial: Tensor) -> Tensor:
    """The state after all steps: a reduction."""
    if (monoid := maps.as_monoid()) and monoid.values.shape[0] == count:
        total = b.reduce(monoid.values, monoid.kind, monoid.identity, [0])
        return b.elementwise(monoid.kind, initial, total.reshape([1, *total.shape]))
    rest: list[Maps] = []
    while count >= form.block:
        whole = count - count % form.block
        rest = [*_columns(_part(maps, whole, count), count - whole), *rest]
        count //= form.block
        maps = _composed(_columns(_part(maps, 0, whole), form.block))
    return functools.reduce(lambda state, step: step.apply(state), [*_columns(maps, count), *rest], initial)


def _blocked(b: Builder, maps: Maps, count: int, initial: Tensor, block: int) -> Tensor:
    """Composes each block's steps, scans the blocks, and then runs each block from the state before it.

    The work is linear. Inside a block the steps run in order, so no step sees a later one, and with
    two steps to a block this is the tree of Brent and Kung.
    """
    shape, blocks = initial.shape[1:], -(-count // block)
    if blocks == 1:
        columns, ends, state = _columns(maps, count), [], initial
    else:
        *columns, last = _columns(padded(b, maps, blocks * block - count), block)
        ends = [_blocked(b, _composed([*columns, last]), blocks, initial, block)]
        state = b.concatenate([initial, ends[0][:-1]], 0)
    states = []
    for column in columns:
        state = column.apply(state)
        states.append(state)
    if blocks == 1:
        return b.concatenate(states, 0)
    grid = b.concatenate([reshaped(b, x, [blocks, 1, *shape]) for x in (*states, *ends)], 1)
    return grid.reshape([blocks * block, *shape])[:count]


def padded(b: Builder, maps: Maps, extra: int) -> Maps:
    """With more steps at the end, of any kind: nothing that they compute is kept."""
    return maps.map(lambda x: x if x.shape[0] == 1 else b.pad(x, False if x.dtype.is_bool else 0, 0, high=extra))


def _part(maps: Maps, start: int, stop: int) -> Maps:
    return maps.map(lambda x: x if x.shape[0] == 1 else x[start:stop])


def _columns(maps: Maps, width: int) -> list[Maps]:
    """For each place in a block, the steps that have that place."""
    return [maps.map(functools.partial(_column, column, width)) for column in range(width)]


def _column(column: int, width: int, x: Tensor) -> Tensor:
    return x if x.shape[0] == 1 else x[column::width]


def _composed(columns: list[Maps]) -> Maps:
    return functools.reduce(lambda earlier, later: earlier.then(later), columns).settled()


def _reduce_window(b: Builder, monoid: Monoid, count: int) -> Tensor:
    values = monoid.values.broadcast([count, *monoid.values.shape[1:]])
    start, padding = b.constant(monoid.identity, values.dtype), np.zeros((values.rank, 2), np.int64)
    padding[0, 0] = count - 1
    attributes = {
        "window_dimensions": [count, *[1] * (values.rank - 1)],
        "padding": dense_attribute(padding, b.type(padding.shape, I64)),
    }
    body = b.region([start.value.type] * 2, lambda x, y: [b.elementwise(monoid.kind, x, y)])
    return b.results(b.create("stablehlo.reduce_window", [values, start], [values.value.type], attributes, [body]))[0]


def _prefixes_by_chlo(b: Builder, maps: Maps, count: int) -> Maps:
    """The composition of each step with all before it."""
    # Composing may spread a part over more lanes, and a carry must keep its type.
    shapes = iter([x.shape[1:] for x in _tensors(_composed([maps, maps]))])
    maps = maps.map(lambda x: x.broadcast([count, *next(shapes)]))
    inputs, firsts = _tensors(_part(maps, 1, count)), _tensors(_part(maps, 0, 1))
    inits = [x.reshape(x.shape[1:]) for x in firsts]

    def combine(*arguments: Tensor) -> list[Tensor]:
        steps = [x.reshape([1, *x.shape]) for x in arguments]
        both = _composed([_made_of(maps, steps[len(inits) :]), _made_of(maps, steps[: len(inits)])])
        return [x.reshape(x.shape[1:]) for x in _tensors(both)] * 2

    sizes = b.attribute(f"array<i32: {len(inits)}, {len(inits)}>")
    attributes = {"dimension": 0, "is_associative": True, "operandSegmentSizes": sizes, "resultSegmentSizes": sizes}
    types = [x.value.type for x in (*inputs, *inits)]
    scan = b.create("chlo.scan", [*inputs, *inits], types, attributes, [b.region(types[len(inits) :] * 2, combine)])
    return _made_of(maps, [b.concatenate(pair, 0) for pair in zip(firsts, b.results(scan), strict=False)])


def _tensors(maps: Maps) -> list[Tensor]:
    found: list[Tensor] = []

    def note(x: Tensor) -> Tensor:
        found.append(x)
        return x

    maps.map(note)
    return found


def _made_of(like: Maps, tensors: list[Tensor]) -> Maps:
    remaining = iter(tensors)
    return like.map(lambda _: next(remaining))
