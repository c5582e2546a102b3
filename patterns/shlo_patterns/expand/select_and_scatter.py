"""`select_and_scatter`, the gradient of max pooling, as selects on strided slices."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from shlo_patterns.core.attributes import integers
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation
from shlo_patterns.core.tensor import Size, Tensor
from shlo_patterns.core.types import BOOL, DYNAMIC, I32, Shape, shape_of
from shlo_patterns.core.walking import body_of
from shlo_patterns.emit.layout import repeat
from shlo_patterns.emit.regions import Lanes, lanewise_ops
from shlo_patterns.emit.windows import Window, pad, read_windows
from shlo_patterns.expand.expansion import Expansion, Recipe
from shlo_patterns.expand.folding import Fold

_NOWHERE = -1


class ExpandSelectAndScatter(Expansion):
    root = "stablehlo.select_and_scatter"

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        shape, counts = shape_of(op.operands[0]), shape_of(op.operands[1])
        windows = read_windows(op, counts, integers(op, "window_dimensions", [1] * len(shape)), "", "")
        for dim, (size, window) in enumerate(zip(shape, windows, strict=True)):
            if DYNAMIC in (size, window.count) and window != Window(size, 1):
                raise Decline(f"its windows slide along dimension {dim}, which is dynamic")
        taps, scatter = math.prod(window.size for window in windows), Fold(op, 1)
        ops = taps * (lanewise_ops(body_of(op), "selection") + 8)
        yield Recipe("selects on slices", partial(_select_and_scatter, op, windows, scatter), ops=ops)


def _select_and_scatter(
    op: Operation, windows: list[Window], scatter: Fold, b: Builder, x: Tensor, source: Tensor, start: Tensor
) -> Tensor:
    [source], [start] = scatter.promote([source]), scatter.promote([start])
    result = start.broadcast(x.sizes())
    if 0 in (*x.shape, *source.shape):
        return result
    # Each element is numbered, along just the dimensions in which windows slide.
    sliding = [size if window != Window(size, 1) else 1 for size, window in zip(x.shape, windows, strict=True)]
    numbers = b.iota([math.prod(sliding)], 0, I32).reshape(sliding)
    chosen = _choose(op, b, x, numbers, windows, source.sizes())
    starts_at_identity = scatter.is_identity(op.operands[2])
    if not starts_at_identity:
        b.warn("back ends differ on how often select_and_scatter applies an initial value that is not the identity")
        [source] = scatter.combine(b, [start], [source])  # As the interpreter does, for each element.
    elif scatter.kind == "add" and source.dtype.is_float:
        source = b.select(b.equal(source, 0), start, source)  # 0 + -0 is 0, but compilers fold 0 + x to x.
    # An element lies in up to ceil(size / stride) windows along each dimension. They come in the order of the source.
    chosen, source = _spread(b, chosen, _NOWHERE, x.shape, windows), _spread(b, source, 0, x.shape, windows)
    for offsets in itertools.product(*(range(0, window.size, window.stride) for window in windows)):
        place = tuple(slice(offset, offset + size) for offset, size in zip(offsets, x.shape, strict=True))
        is_chosen = b.equal(_part(b, chosen, place), numbers)
        update = _part(b, source, place)
        pair = [[result], [update]] if starts_at_identity else [[update], [result]]
        result = b.select(is_chosen, scatter.combine(b, pair[0], pair[1], is_chosen)[0], result)
    return result


def _choose(
    op: Operation, b: Builder, x: Tensor, numbers: Tensor, windows: Sequence[Window], counts: list[Size]
) -> Tensor:
    """The number of the element that each window selects: the first, until the selection prefers a later one."""
    is_padded = any(w.low > 0 or w.high > 0 for w in windows)
    over_numbers = [Window(1, 1) if w == Window(size, 1) else w for size, w in zip(x.shape, windows, strict=True)]
    x, numbers = pad(b, x, b.constant(1, x.dtype), windows), pad(b, numbers, b.constant(_NOWHERE, I32), over_numbers)

    def candidates() -> Iterator[tuple[Tensor, Tensor]]:
        for indices in itertools.product(*(range(window.size) for window in windows)):
            number = numbers[tuple(map(Window.tap, over_numbers, indices))]
            yield _part(b, x, tuple(map(Window.tap, windows, indices))), number.broadcast(counts)

    remaining = candidates()
    best, chosen = next(remaining)
    for value, number in remaining:
        [stays] = Lanes(b, body_of(op), [best, value]).results
        if is_padded:  # Padding is never selected.
            stays = b.equal(number, _NOWHERE) | (stays & b.not_equal(chosen, _NOWHERE))
        best, chosen = b.select(stays, best, value), b.select(stays, chosen, number)
    return chosen


def _spread(b: Builder, per_window: Tensor, fill: int, shape: Shape, windows: Sequence[Window]) -> Tensor:
    """Gives each window a stride's worth of places, padded so that place p holds the first window that can reach p."""
    edges = []
    for dim, (size, window) in enumerate(zip(shape, windows, strict=True)):
        per_window = _repeated(b, per_window, dim, window.stride)
        reach = (window.size - 1) // window.stride * window.stride
        edges.append(Window(1, 1, low=reach - window.low, high=size + window.low - per_window.shape[dim]))
    return pad(b, per_window, b.constant(fill, per_window.dtype), edges)


def _part(b: Builder, x: Tensor, spans: tuple[slice, ...]) -> Tensor:
    """`x[spans]`, with all of each dynamic dimension."""
    if DYNAMIC not in x.shape:
        return x[spans]
    picks = [None if size == DYNAMIC else range(size)[span] for size, span in zip(x.shape, spans, strict=True)]
    bounds = [(0, x.size(dim), 1) if p is None else (p.start, p[-1] + 1, p.step) for dim, p in enumerate(picks)]
    starts, limits, steps = zip(*bounds, strict=True)
    return b.real_dynamic_slice(x, starts, limits, steps, tuple(DYNAMIC if p is None else len(p) for p in picks))


def _repeated(b: Builder, x: Tensor, dim: int, times: int) -> Tensor:
    """`repeat`, which on a dynamic shape does without the reshape that a back end may lack."""
    if DYNAMIC not in x.shape or times == 1:
        return repeat(x, dim, times)
    result, *others = (b.pad(x, 0, dim, phase, times - 1 - phase, times - 1) for phase in range(times))
    for phase, spread in enumerate(others, 1):
        is_its_turn = b.constant(np.arange(result.shape[dim]) % times == phase, BOOL)
        result = b.select(is_its_turn.broadcast(result.sizes(), [dim]), spread, result)
    return result
