"""`BatchedValues`: computes the nodes of a step for many steps at once."""

from collections.abc import Mapping, Sequence

from shlo_patterns.analysis.loops.arrays.buffers import MAX_OVERLAPS
from shlo_patterns.analysis.loops.arrays.stores import Store
from shlo_patterns.analysis.loops.counters.progressions import base_and_offset
from shlo_patterns.analysis.loops.graph import Kind, Node, in_order, picked_operands
from shlo_patterns.analysis.loops.reading import captures
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.constants import constant_scalar
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import I32
from shlo_patterns.emit.layout import reshaped
from shlo_patterns.scan.batching.bands import Band, Start, gathered, scattered, window, windows_at, with_window
from shlo_patterns.scan.batching.compact import MOVES, alike, expanded, moved
from shlo_patterns.scan.batching.lifting import can_lift, lifted


def can_batch(node: Node) -> bool:
    structural = node.kind in MOVES or node.kind in (Kind.COUNTER, Kind.READ, Kind.VARIABLE, Kind.WRITE)
    return not node.varies or node.is_elementwise or structural or can_lift(node)


class BatchedValues:
    """The values of nodes at the steps in a range, as compact tensors. An `offset` moves the range at run time."""

    def __init__(self, b: Builder, steps: range, initials: Mapping[Node, Tensor], offset: Tensor | None = None) -> None:
        self.b, self.count = b, len(steps)
        self._first, self._initials, self._offset = steps.start, initials, offset
        self._values: dict[Node, Tensor] = {}
        self._results: dict[object, Sequence[Tensor]] = {}

    def at(self, steps: range, offset: Tensor | None = None) -> "BatchedValues":
        """The values at other steps, which are counted from the first of these. Nothing is bound in them."""
        if self._offset is not None:
            offset = self._offset if offset is None else self._offset + offset
        return BatchedValues(self.b, range(self._first + steps.start, self._first + steps.stop), self._initials, offset)

    def bind(self, node: Node, values: Tensor) -> None:
        """Gives a node its values: a variable needs that, and any other node is spared its computation."""
        self._values[node] = values

    def value(self, node: Node) -> Tensor:
        for pending in in_order([node], lambda x: x not in self._values and x.size > 0):
            self._values[pending] = self._compute(pending)
        return self._values[node] if node.size else self.b.full([1, *node.shape], 0, node.dtype)

    def full(self, node: Node) -> Tensor:
        """The values with every dimension at its full size."""
        return self.value(node).broadcast([self.count, *node.shape])

    def single(self, node: Node) -> Tensor:
        """The value of a node that has one, without the dimension of the steps."""
        if node.kind in (Kind.OUTSIDE, Kind.INITIAL):
            return self._initials[node] if node.kind == Kind.INITIAL else self.b.tensor(node.value)
        return reshaped(self.b, expanded(self.value(node), node.shape), node.shape)

    def stored(self, array: Tensor, store: Store) -> Tensor:
        """An array after the steps have written their disjoint windows into it."""
        if band := self._band(store.starts, store.value.shape):
            return band.write(array, self.full(store.value))
        starts = dict(enumerate(map(self.full, store.starts)))
        return scattered(self.b, array.reshape([1, *array.shape]), self.full(store.value), starts).reshape(array.shape)

    def start(self, node: Node) -> Start:
        """A start index that is the same at every step, or else its first value if it is a counter."""
        if node.kind in (Kind.NUMBER, Kind.COUNTER):
            return int(node.number + self._first * node.stride)
        return self.single(node)

    def picked(self, node: Node, operands: Sequence[Tensor]) -> Tensor:
        """Runs a node that only picks elements, on compact tensors for its `picked_operands`."""
        if node.kind == "select":
            condition = self.value(node.operands[0])
            behind = [1] * (operands[0].rank - condition.rank)
            return self.b.select(reshaped(self.b, condition, [*condition.shape, *behind]), *operands)
        if node.kind == "gather":
            array, indices = node.operands
            tensors = [expanded(operands[0], array.shape), expanded(self.value(indices), indices.shape)]
            return lifted(self.b, node, tensors)[0]
        return moved(self.b, node, operands) if node.kind in MOVES else self._window_op(node, operands)

    def _window_op(self, node: Node, operands: Sequence[Tensor]) -> Tensor:
        b, array, is_read = self.b, node.operands[0], node.kind == Kind.READ
        shape, starts = (node if is_read else node.operands[1]).shape, node.starts
        cut = [dim for dim, size in enumerate(shape) if size < array.shape[dim]]
        if is_read:
            cut = [dim for dim in cut if operands[0].shape[dim + 1] > 1]
            tensors = [operands[0]]
        else:
            tensors = [expanded(operands[0], array.shape, cut), expanded(operands[1], shape, cut)]
            tensors = alike(tensors, [dim + 1 for dim in cut])
        sizes = [shape[dim - 1] if dim - 1 in cut else size for dim, size in enumerate(tensors[0].shape)]
        if self.count > 1 and any(starts[dim].varies for dim in cut):
            each = {dim: self.full(starts[dim]) for dim in cut}
            if is_read:
                return gathered(b, tensors[0], each, sizes[1:])
            arrays, updates = (x.broadcast([self.count, *x.shape[1:]]) for x in tensors)
            return scattered(b, arrays, updates, each)
        at = {dim + 1: self.single(starts[dim]) if starts[dim].varies else self.start(starts[dim]) for dim in cut}
        corner = [at.get(dim, 0) for dim in range(len(sizes))]
        return window(b, tensors[0], corner, sizes) if is_read else with_window(b, tensors[0], tensors[1], corner)

    def _compute(self, node: Node) -> Tensor:
        b, ones = self.b, [1] * (1 + len(node.shape))
        match node.kind:
            case Kind.NUMBER:
                return b.full(ones, node.number, node.dtype)
            case Kind.SIZE:
                return b.op(
                    "get_dimension_size", [self.single(node.operands[0])], (), I32, dimension=node.dims[0]
                ).reshape(ones)
            case Kind.COUNTER:
                return self._counter(node)
            case Kind.OUTSIDE | Kind.INITIAL | "constant":
                splat = None if node.kind == Kind.INITIAL else constant_scalar(node.value)
                if splat is not None:
                    return b.constant(splat.reshape(ones), node.dtype)
                whole = b.tensor(b.clone(node.op, {}).result) if node.kind == "constant" else self.single(node)
                return reshaped(b, whole, [1, *node.shape])
            case Kind.READ if not node.operands[0].varies:
                return self._read_invariant(node)
        if node.is_elementwise:
            return self._elementwise(node, [*map(self.value, node.operands)])
        # The definition of an outside value keeps these as they are written, with starts that may need clamping.
        if node.kind not in ("dynamic_slice", "dynamic_update_slice") and (data := picked_operands(node)):
            return self.picked(node, [*map(self.value, data)])
        key = (node.op, *node.operands)
        if key not in self._results:
            self._results[key] = self._lifted(node) if node.varies and self.count > 1 else self._cloned(node)
        return self._results[key][list(node.op.results).index(node.value)]

    def _counter(self, node: Node) -> Tensor:
        b, dtype, stride = self.b, node.dtype, node.stride
        start = node.number + stride * self._first
        if self.count == 1 and self._offset is None:
            return b.full([1], start, dtype)
        values = b.iota([self.count], 0, dtype if dtype.bits >= I32.bits else I32)
        if self._offset is not None:
            offset = self._offset.astype(values.dtype)
            values = values + offset if self.count > 1 else offset.reshape([1])
        values = values if stride == 1 else values * values.dtype.wrap(stride)
        return (values + start if start else values).astype(dtype)

    def _elementwise(self, node: Node, operands: Sequence[Tensor]) -> Tensor:
        if node.value is not None and node.kind in node.op.name.split("."):
            return self.b.reapply(node.op, operands)
        if node.kind == "compare":
            return self.b.compare(node.direction, *operands)
        if node.kind == Kind.CHOOSE:
            return self.b.select(self.b.compare(node.direction, *operands), *operands)
        return self.b.elementwise(node.kind, *operands, dtype=node.dtype)

    def _read_invariant(self, node: Node) -> Tensor:
        array, *starts = node.operands
        if array.is_dynamic:
            if array.operands:
                raise Decline(f"{node} reads an array of a dynamic shape that the step has made")
            return windows_at(self.b, self.single(array), [*map(self.full, starts)], node.shape)
        if not node.varies and array.kind in (Kind.OUTSIDE, Kind.INITIAL):
            part = window(self.b, self.single(array), [*map(self.start, starts)], node.shape)
            return reshaped(self.b, part, [1, *node.shape])
        if band := self._band(starts, node.shape):
            return band.read(self.single(array))
        return self._window_op(node, [self.value(array)])

    def _band(self, starts: Sequence[Node], shape: Sequence[int]) -> Band | None:
        moving = [dim for dim, start in enumerate(starts) if start.varies]
        if len(moving) != 1:
            return None
        [axis] = moving
        base, offset = base_and_offset(starts[axis])
        if (base and base.varies) or (shape[axis] > MAX_OVERLAPS * abs(offset.stride) and self.count > 1):
            return None  # One gather is smaller than that many shifted copies.
        shifts = [] if base is None else [self.single(base)]
        shifts += [] if self._offset is None else [self._offset.astype(starts[axis].dtype) * offset.stride]
        corner = [offset.start + self._first * offset.stride if x.varies else self.start(x) for x in starts]
        pitch = offset.stride if self.count > 1 else shape[axis]
        return Band(self.b, corner, shape, axis, pitch, self.count, sum(shifts[1:], shifts[0]) if shifts else None)

    def _lifted(self, node: Node) -> Sequence[Tensor]:
        return lifted(self.b, node, [expanded(self.value(x), x.shape) for x in node.operands])

    def _cloned(self, node: Node) -> Sequence[Tensor]:
        values = [*node.op.operands, *(captures(node.op) if len(node.op.regions) else ())]
        mapping = {value: self.single(x).value for value, x in zip(values, node.operands, strict=True)}
        return [x.reshape([1, *x.shape]) for x in self.b.results(self.b.clone(node.op, mapping))]
