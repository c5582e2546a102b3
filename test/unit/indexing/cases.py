"""Draws valid gathers and scatters, with hostile indices and values, and checks a pipeline on them."""

import dataclasses
import re
from dataclasses import dataclass

import numpy as np

from shlo_patterns.core.types import dtype_named
from support import assert_same_bits, interpret, op_names, rewritten

INDEX_TYPES = ["i32", "i32", "i64", "i8", "i16", "ui8", "ui32", "ui64"]
INTEGERS = ["i8", "ui8", "i16", "ui16", "i32", "ui32", "i64", "ui64"]
FLOATS = ["f32", "f32", "f16", "bf16", "f64"]
ELEMENT_TYPES = [*INTEGERS, *FLOATS, "i1", "f8E4M3FN", "f8E5M2", "complex<f32>", "complex<f64>"]
NO_BIT_OPS = "bitcast_convert,shift_left,shift_right_logical,shift_right_arithmetic,and:integer,or:integer,xor:integer"


def tensor(shape, element):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def values(rng, shape, element, *, tame=False):
    """Random bits, mixed with zeros and infinities. Tame floats are those whose sums and products are exact."""
    dtype, numpy_rng = dtype_named(element), np.random.default_rng(rng.getrandbits(32))
    if dtype.is_complex:
        parts = [values(rng, shape, dtype.real.name, tame=tame) for _ in range(2)]
        return np.stack(parts, -1).view(dtype.numpy)[..., 0]
    if dtype.is_bool:
        return np.asarray(numpy_rng.random(shape) < 0.5)
    count = int(np.prod(shape))
    array = np.frombuffer(numpy_rng.bytes(count * dtype.bits // 8), dtype.numpy).copy()
    if dtype.is_float:
        if tame:
            array = numpy_rng.choice([-1.0, 1.0, 2.0, -0.5], count).astype(dtype.numpy)
        special = numpy_rng.random(count) < 0.2
        array[special] = numpy_rng.choice([0.0, -0.0, -0.0, -0.0, np.inf, -np.inf, np.nan], special.sum())
    return array.reshape(shape)


@dataclass
class Case:
    """A gather, or with a `computation` a scatter. The names are a gather's."""

    operand: list
    window: list
    collapsed: list
    index_map: list
    batching: dict
    vector_dim: int
    offset_dims: list
    data: list
    element: str
    index_type: str
    indices: np.ndarray
    constant_indices: bool
    computation: str = ""
    operand_count: int = 1
    dynamic: frozenset = frozenset()
    """Which of `operand`, `indices` and `data` have dynamic sizes."""

    def text(self):
        operand, data = self._type("operand", self.operand), self._type("data", self.data)
        index_shape = list(self.indices.shape)
        if "indices" in self.dynamic:
            index_shape = [size if dim == self.vector_dim else "?" for dim, size in enumerate(index_shape)]
        indices, count = tensor(index_shape, self.index_type), self.operand_count
        arguments = [f"%x{i}: {operand}" for i in range(count)]
        arguments += [f"%u{i}: {data}" for i in range(count) if self.computation]
        if self.constant_indices:
            literal = self.indices.tolist() if self.indices.size else ""
            start = f"%i = stablehlo.constant dense<{literal}> : {indices}"
        else:
            start, arguments = "", [*arguments, f"%i: {indices}"]
        types = ", ".join([operand if self.computation else data] * count)
        op = self._scatter(operand, indices, data) if self.computation else self._gather(operand, indices)
        results = ", ".join(f"%r#{i}" for i in range(count))
        return f"""func.func @main({", ".join(arguments)}) -> ({types}) {{
          {start}
          %r:{count} = {op} -> ({types})
          return {results} : {types}
        }}"""

    def inputs(self, rng, *, tame=False):
        """All arguments but the indices."""
        shapes = [self.operand] * self.operand_count + [self.data] * self.operand_count * bool(self.computation)
        return [values(rng, shape, self.element, tame=tame) for shape in shapes]

    def run(self, evaluate, text, inputs):
        return evaluate(text, *inputs, *[self.indices] * (not self.constant_indices))

    def expected(self, inputs, *, drop_windows=False):
        """What the interpreter gives with indices that it reads rightly: signed ones, far from overflow."""
        indices = np.array(np.clip(self.indices.astype(object), -1000, 1000), np.int64)
        if drop_windows and self.index_map:
            vectors = np.moveaxis(
                indices[..., None] if self.vector_dim == indices.ndim else indices, self.vector_dim, -1
            )
            last = [self.operand[dim] - self.window[dim] for dim in self.index_map]
            vectors[(vectors < 0) | (vectors > last)] = 1000
        plain = dataclasses.replace(self, indices=indices, index_type="i64", dynamic=frozenset())
        return plain.run(interpret, plain.text(), inputs)

    def _type(self, role, shape):
        return tensor(["?"] * len(shape) if role in self.dynamic else shape, self.element)

    def _gather(self, operand, indices):
        numbers = (
            f"offset_dims = {self.offset_dims}, collapsed_slice_dims = {self.collapsed}, "
            f"operand_batching_dims = {list(self.batching)}, "
            f"start_indices_batching_dims = {[*self.batching.values()]}, "
            f"start_index_map = {self.index_map}, index_vector_dim = {self.vector_dim}"
        )
        sizes = f"array<i64{': ' * bool(self.window)}{', '.join(map(str, self.window))}>"
        attributes = f"dimension_numbers = #stablehlo.gather<{numbers}>, slice_sizes = {sizes}"
        return f'"stablehlo.gather"(%x0, %i) {{{attributes}}} : ({operand}, {indices})'

    def _scatter(self, operand, indices, data):
        numbers = (
            f"update_window_dims = {self.offset_dims}, inserted_window_dims = {self.collapsed}, "
            f"input_batching_dims = {list(self.batching)}, "
            f"scatter_indices_batching_dims = {[*self.batching.values()]}, "
            f"scatter_dims_to_operand_dims = {self.index_map}, index_vector_dim = {self.vector_dim}"
        )
        each, scalar = range(self.operand_count), tensor([], self.element)
        operands = ", ".join([*(f"%x{i}" for i in each), "%i", *(f"%u{i}" for i in each)])
        scalars = ", ".join(f"%{name}{i}: {scalar}" for name in ("old", "new") for i in each)
        types = ", ".join([*(operand for _ in each), indices, *(data for _ in each)])
        return f""""stablehlo.scatter"({operands}) ({{ ^bb0({scalars}):
            {self.computation.replace("$", scalar)}
          }}) {{scatter_dimension_numbers = #stablehlo.scatter<{numbers}>}} : ({types})"""


def draw_gather(rng, largest=5, constant=None):
    size = lambda: 0 if rng.random() < 0.015 else rng.randint(1, largest)  # noqa: E731
    operand = [size() for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4]))]
    dims = rng.sample(range(len(operand)), len(operand))
    paired = sorted(dim for dim in dims if rng.random() < 0.2)
    index_map = [dim for dim in dims if dim not in paired and rng.random() < 0.7]
    collapsed = sorted(dim for dim in dims if dim not in paired and operand[dim] and rng.random() < 0.45)
    window = [rng.choice([size, rng.randint(min(size, 1), size)]) for size in operand]
    window = [min(size, 1) if dim in paired + collapsed else size for dim, size in enumerate(window)]
    owners = [*paired, *[None] * rng.choice([0, 1, 1, 1, 2])]
    rng.shuffle(owners)
    grid = [size() if owner is None else operand[owner] for owner in owners]
    implicit = len(index_map) == 1 and rng.random() < 0.4
    vector_dim = len(grid) if implicit else rng.randint(0, len(grid))
    batching = {dim: owners.index(dim) + (owners.index(dim) >= vector_dim) for dim in paired}
    kept = [size for dim, size in enumerate(window) if dim not in paired + collapsed]
    offset_dims = sorted(rng.sample(range(len(grid) + len(kept)), len(kept)))
    data = list(grid)
    for dim, size in zip(offset_dims, kept, strict=True):
        data.insert(dim, size)
    index_type, constant = rng.choice(INDEX_TYPES), rng.random() < 0.3 if constant is None else constant
    indices = np.zeros([*grid, len(index_map)], dtype_named(index_type).numpy)
    for component, dim in enumerate(index_map):
        indices[..., component] = _starts(rng, grid, operand[dim], index_type, regular=constant)
    indices = indices[..., 0] if implicit else np.moveaxis(indices, -1, vector_dim).copy()
    layout = operand, window, collapsed, index_map, batching, vector_dim, offset_dims, data
    return Case(*layout, rng.choice(ELEMENT_TYPES), index_type, indices, constant)


def _starts(rng, grid, size, index_type, *, regular):
    dtype = dtype_named(index_type)
    least, greatest = dtype.limits
    if regular and rng.random() < 0.7:
        steps = [rng.choice([0, 0, 1, 1, -1, 2]) * positions for positions in np.indices(grid, sparse=True)]
        first = rng.choice([0, 0, size - 1, rng.randint(0, size)])
        return np.clip(sum(steps, np.full(grid, first)), max(least, -9), 99).astype(dtype.numpy)
    far = [least, greatest, greatest // 2 + 1, greatest - 1, 2**32 + 1, 1 - 2**32, 256, 200]
    draws = [rng.choice(far) if rng.random() < 0.1 else rng.randint(-2, size) for _ in range(int(np.prod(grid)))]
    return np.array([min(max(draw, least), greatest) for draw in draws], dtype.numpy).reshape(grid)


def _binary(op, lhs="%old0", rhs="%new0"):
    return f"%v = stablehlo.{op} {lhs}, {rhs} : $  stablehlo.return %v : $"


# The body, the number of operands, and the kinds of element type for which it is valid.
COMPUTATIONS = [
    *[("stablehlo.return %new0 : $", 1, "bsufc")] * 4,
    *[(_binary("add"), 1, "bsufc")] * 4,
    *[(_binary(op), 1, "bsuf") for op in ("minimum", "maximum", "multiply")],
    *[(_binary(op, "%new0", "%old0"), 1, "bsu") for op in ("and", "or", "xor")],
    (_binary("subtract"), 1, "sufc"),
    (_binary("subtract", "%new0", "%old0"), 1, "sufc"),
    ("stablehlo.return %old0 : $", 1, "bsufc"),
    (f"%s = stablehlo.multiply %new0, %new0 : $  {_binary('add', rhs='%s')}", 1, "su"),
    (f"%c = stablehlo.constant dense<3> : $  %s = stablehlo.multiply %old0, %c : $  {_binary('add', '%s')}", 1, "su"),
    ("%v = stablehlo.add %old0, %new0 : $  stablehlo.return %v, %new1 : $, $", 2, "bsuf"),
    ("stablehlo.return %new1, %old0 : $, $", 2, "bsufc"),
    (
        """%p = stablehlo.compare GT, %new0, %old0 : ($, $) -> tensor<i1>
        %a = stablehlo.select %p, %new0, %old0 : tensor<i1>, $
        %b = stablehlo.select %p, %new1, %old1 : tensor<i1>, $
        stablehlo.return %a, %b : $, $""",
        2,
        "su",
    ),
]


def draw_scatter(rng, largest=4, constant=None):
    case = draw_gather(rng, largest, constant)
    kind = dtype_named(case.element).kind[0]
    case.computation, case.operand_count, _ = rng.choice([each for each in COMPUTATIONS if kind in each[2]])
    return case


def assert_within_stated_ops(names, remarks):
    if len(remarks) == 1 and remarks[0].rewritten and remarks[0].pattern.startswith("Lower"):
        around = 4  # The module, the function, its return and its constant indices.
        assert len(names) - around <= int(re.search(r"at most (\d+) ops", remarks[0].message)[1]), remarks[0].message


def check(case, passes, rng, *, gone, evaluate=interpret, tame=False):
    """Rewrites a case, and checks the ops, the stated bound on their number, and each bit of the results."""
    before = case.text()
    after, remarks = rewritten(before, passes)
    names = op_names(after)
    assert not {f"stablehlo.{name}" for name in gone} & set(names), [str(remark) for remark in remarks]
    assert_within_stated_ops(names, remarks)
    assert re.search(r"64>|complex", before) or not re.search(r"[if]64>", after.replace("array<i64>", ""))
    regrouped = any("another order" in remark.message for remark in remarks)
    if regrouped and dtype_named(case.element).bits == 8:
        return after  # Hardly any sum of f8 values is exact.
    inputs = case.inputs(rng, tame=tame or regrouped)
    expected = case.expected(inputs, drop_windows="partial-windows=drop" in passes)
    for actual, wanted in zip(case.run(evaluate, after, inputs), expected, strict=True):
        assert_same_bits(actual, wanted)
    return after
