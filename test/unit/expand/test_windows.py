"""Ops with drawn shapes and attributes, on targets that lack drawn sets of ops. All sums are of small whole numbers."""

import itertools

import numpy as np
import pytest
from expand_support import array, check, draw, generic, legalized, one_op_region, region, some_illegal, tensor

from support import interpret, op_names

# Composing the maps x -> a x + b is associative and does not commute, so it shows any change of order.
AFFINE = region(
    ["i32"] * 4,
    """%a = stablehlo.multiply %x0, %x2 : T
    %t = stablehlo.multiply %x1, %x2 : T
    %b = stablehlo.add %t, %x3 : T
    stablehlo.return %a, %b : T, T""",
)
BODIES = [("add", "f32", "0.0"), ("maximum", "f32", "0xFF800000"), ("add", "i64", "0"), ("or", "i1", "false")]
BODIES += [("minimum", "i32", "1"), ("add", "i32", "5"), ("multiply", "i32", "1")]


def pick(rng, options):
    return options[rng.integers(len(options))]


def padding(low, high):
    return f"padding = dense<{np.stack([low, high], 1).tolist() or ''}> : tensor<{len(low)}x2xi64>"


def window_counts(shape, sizes, strides, low, high, dilations=1, base_dilations=1):
    padded = np.maximum((np.asarray(shape) - 1) * base_dilations + 1, 0) + low + high
    return np.maximum((padded - (sizes - 1) * dilations - 1) // strides + 1, 0)


def drawn_fold(rng, shape):
    """The operands, element types, body and inputs of a reduction."""
    if rng.random() < 0.25:
        inputs = [2 * draw(rng, shape, "i32") + 1, draw(rng, shape, "i32"), np.int32(3), np.int32(2)]
        return [tensor(shape, "i32")] * 2 + [tensor([], "i32")] * 2, ["i32"] * 2, AFFINE, inputs
    kind, dtype, start = pick(rng, BODIES)
    operands = [tensor(shape, dtype), (tensor([], dtype), f"constant dense<{start}>")]
    return operands, [dtype], one_op_region(kind, dtype), [draw(rng, shape, dtype, 0.05)]


@pytest.mark.parametrize("seed", range(60))
def test_reduce_window(seed):
    rng = np.random.default_rng(seed)
    rank = rng.integers(1, 4)
    shape, sizes = rng.integers(3, 24 // rank, rank), rng.integers(1, 14 // rank, rank)
    strides, dilations, base_dilations = rng.choice([1, 1, 2, 3], [3, rank])
    low, high = rng.integers(-1, 4, [2, rank])
    high += np.maximum((sizes - 1) * dilations + 1 - (shape - 1) * base_dilations - 1 - low - high, 0)
    counts = window_counts(shape, sizes, strides, low, high, dilations, base_dilations)
    operands, dtypes, body, inputs = drawn_fold(rng, shape)
    attributes = f"""window_dimensions = {array(sizes)}, window_strides = {array(strides)}, {padding(low, high)},
        window_dilations = {array(dilations)}, base_dilations = {array(base_dilations)}"""
    text = generic("reduce_window", operands, [tensor(counts, dtype) for dtype in dtypes], attributes, [body])
    forms = ["base_dilated", "custom_init", "dilated", "negative_padding", "overlapping", "padded"]
    if seed % 2:
        check(text, ["reduce_window", *some_illegal(rng)], *inputs)
    else:
        assert "reduce_window" in check(text, [f"reduce_window.{form}" for form in rng.choice(forms, 3)], *inputs)


@pytest.mark.parametrize("seed", range(24))
def test_cumulative_window(seed):
    rng = np.random.default_rng(seed)
    shape, dim = rng.integers(1, 4, 3), rng.integers(3)
    shape[dim] = pick(rng, [2, 5, 16, 17, 37])
    sizes = np.where(np.arange(3) == dim, shape, 1)
    operands, dtypes, body, inputs = drawn_fold(rng, shape)
    attributes = f"window_dimensions = {array(sizes)}, {padding(*rng.permutation([sizes - 1, sizes * 0]))}"
    text = generic("reduce_window", operands, [tensor(shape, dtype) for dtype in dtypes], attributes, [body])
    check(text, ["reduce_window.cumulative", *some_illegal(rng)], *inputs)


@pytest.mark.parametrize("start", ["0.0", "1.0"])
def test_the_ops_of_a_cumulative_window_grow_with_the_logarithm(start):
    def ops(length):
        type_, attributes = (
            tensor([length], "f32"),
            f"window_dimensions = {array([length])}, {padding([length - 1], [0])}",
        )
        operands = [type_, (tensor([], "f32"), f"constant dense<{start}>")]
        text = generic("reduce_window", operands, [type_], attributes, [one_op_region("add", "f32")])
        return len(op_names(legalized(text, ["reduce_window"])))

    assert ops(1 << 16) < 2.5 * ops(1 << 8)


@pytest.mark.parametrize("seed", range(40))
def test_reduce(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([0, 1, 2, 3, 7, 10], rng.integers(4), p=[0.04, 0.1, 0.2, 0.2, 0.26, 0.2])
    dims = rng.permutation([dim for dim in range(len(shape)) if rng.random() < 0.7]).astype(int)
    operands, dtypes, body, inputs = drawn_fold(rng, shape)
    results = [tensor(np.delete(shape, dims), dtype) for dtype in dtypes]
    illegal = ["reduce", *some_illegal(rng)] if seed % 4 else ["reduce.custom_init", "reduce.variadic"]
    check(generic("reduce", operands, results, f"dimensions = {array(dims)}", [body]), illegal, *inputs)


def test_a_short_float_sum_keeps_its_order_and_its_wider_body():
    x = np.random.default_rng(0).normal(size=[4, 30]).astype(np.float16)
    operands = [tensor(x.shape, "f16"), (tensor([], "f16"), "constant dense<0.0>")]
    text = generic(
        "reduce", operands, [tensor([4], "f32")], f"dimensions = {array([1])}", [one_op_region("add", "f32")]
    )
    check(text, ["reduce"], x, expected=[np.cumsum(x, 1, np.float32)[:, -1]])


SEARCHES = {
    "strict": """%moves = stablehlo.compare {G}{L}, %x2, %x0 : (T, T) -> P
        %value = stablehlo.select %moves, %x2, %x0 : P, T
        %index = stablehlo.select %moves, %x3, %x1 : P, I
        stablehlo.return %value, %index : T, I""",
    "jax": """%wins = stablehlo.compare {G}T, %x0, %x2 : (T, T) -> P
        %nan = stablehlo.compare NE, %x0, %x0 : (T, T) -> P
        %stays = stablehlo.or %wins, %nan : P
        %tie = stablehlo.compare EQ, %x0, %x2 : (T, T) -> P
        %first = stablehlo.compare {L}T, %x1, %x3 : (I, I) -> P
        %won = stablehlo.and %tie, %first : P
        %keeps = stablehlo.or %stays, %won : P
        %value = stablehlo.select %stays, %x0, %x2 : P, T
        %index = stablehlo.select %keeps, %x1, %x3 : P, I
        stablehlo.return %value, %index : T, I""",
    "torch-mlir": """%stays = stablehlo.compare {G}E, %x0, %x2 : (T, T) -> P
        %value = stablehlo.select %stays, %x0, %x2 : P, T
        %tie = stablehlo.compare EQ, %x0, %x2 : (T, T) -> P
        %first = stablehlo.minimum %x1, %x3 : I
        %winner = stablehlo.select %stays, %x1, %x3 : P, I
        %index = stablehlo.select %tie, %first, %winner : P, I
        stablehlo.return %value, %index : T, I""",
}


@pytest.mark.parametrize("dtype", ["f32", "i32", "i1"])
@pytest.mark.parametrize("is_max", [True, False])
@pytest.mark.parametrize(
    ("style", "ties"), [("jax", "L"), ("jax", "G"), ("strict", "T"), ("strict", "E"), ("torch-mlir", "L")]
)
def test_argmax_as_plain_reductions(style, ties, is_max, dtype):
    x = draw(np.random.default_rng(0), [3, 200], dtype, 0.8)
    if style == "torch-mlir":  # It has no rule for NaN, so a short one is folded in order instead.
        x = np.nan_to_num(np.tile(x, [11, 1]), posinf=np.inf, neginf=-np.inf)
    start = {"f32": ["0x7F800000", "0xFF800000"], "i32": [2**31 - 1, -(2**31)], "i1": ["true", "false"]}[dtype][is_max]
    operands = [tensor(x.shape, dtype), (tensor(x.shape, "i32"), "iota dim = 0")]
    operands += [(tensor([], dtype), f"constant dense<{start}>"), (tensor([], "i32"), "constant dense<0>")]
    body = region([dtype, "i32"] * 2, SEARCHES[style].format(G="LG"[is_max], L=ties))
    text = generic(
        "reduce", operands, [tensor([200], dtype), tensor([200], "i32")], f"dimensions = {array([0])}", [body]
    )
    assert "stablehlo.reduce" in check(text, ["reduce.variadic"], x)


@pytest.mark.parametrize("seed", range(40))
def test_select_and_scatter(seed):
    rng = np.random.default_rng(seed)
    rank = rng.integers(1, 4)
    shape, sizes, strides = rng.integers(3, 8, rank), rng.integers(1, 6 - rank, rank), rng.integers(1, 4, rank)
    low, high = rng.integers(0, 3, [2, rank]) * (seed % 3 > 0)
    sizes = np.minimum(sizes, shape)
    counts = window_counts(shape, sizes, strides, low, high)
    kind, dtype, start = pick(rng, [BODIES[0], *BODIES])
    direction = pick(rng, ["GE", "GE", "GT", "LE"])
    select = region(["f32"] * 2, f"%y = stablehlo.compare {direction}, %x0, %x1 : (T, T) -> P\nstablehlo.return %y : P")
    select = select.replace("f32", dtype)
    operands = [tensor(shape, dtype), tensor(counts, dtype), (tensor([], dtype), f"constant dense<{start}>")]
    attributes = f"window_dimensions = {array(sizes)}, window_strides = {array(strides)}, {padding(low, high)}"
    text = generic("select_and_scatter", operands, operands[:1], attributes, [select, one_op_region(kind, dtype)])
    source = draw(rng, counts, dtype)
    if dtype == "f32":  # Sums that round show the order in which windows are added.
        source = np.where(source == 0, source, rng.normal(size=counts).astype(np.float32))
    check(text, ["select_and_scatter", *some_illegal(rng)], draw(rng, shape, dtype), source)


@pytest.mark.parametrize("seed", range(50))
def test_convolution(seed):
    rng = np.random.default_rng(seed)
    rank, groups = rng.choice([0, 1, 1, 2, 2]), [[1, 1], [1, 1], [2, 1], [1, 3]][rng.integers(4)]
    shape, sizes = rng.integers(3, 6, rank), rng.integers(1, 4, rank)
    strides, dilations, base_dilations = rng.choice([1, 1, 2], [3, rank])
    low, high = rng.integers(-1, 3, [2, rank])
    high += np.maximum((sizes - 1) * dilations - (shape - 1) * base_dilations - low - high, 0)
    counts = window_counts(shape, sizes, strides, low, high, dilations, base_dilations)
    batch, features, outputs = rng.integers(1, 3, 3) * [1, 1, groups[0] * groups[1]]
    flips = rng.random(rank) < 0.3
    layouts, shapes, orders = [], [], []
    for names, extents in [
        ("bf", [batch * groups[1], features * groups[0], *shape]),
        ("oi", [outputs, features, *sizes]),
        ("bf", [batch, outputs, *counts]),
    ]:
        orders.append(order := rng.permutation(rank + 2))
        layouts.append(f"[{', '.join([*names, '0', '1'][axis] for axis in order)}]")
        shapes.append([extents[axis] for axis in order])
    attributes = f"""dimension_numbers = #stablehlo.conv<{layouts[0]}x{layouts[1]}->{layouts[2]}>, {padding(low, high)},
        window_strides = {array(strides)}, lhs_dilation = {array(base_dilations)}, rhs_dilation = {array(dilations)},
        window_reversal = {array(np.where(flips, "true", "false")).replace("i64", "i1")},
        feature_group_count = {groups[0]}, batch_group_count = {groups[1]}"""
    dtype = pick(rng, ["f32", "f32", "i32"])
    text = generic("convolution", [tensor(s, dtype) for s in shapes[:2]], [tensor(shapes[2], dtype)], attributes)
    inputs = [draw(rng, s, dtype, 0.03) for s in shapes[:2]]
    forms = ["batch_grouped", "dilated", "grouped", "negative_padding", "reversed", "transposed"]
    x, kernel = (operand.transpose(np.argsort(order)) for operand, order in zip(inputs, orders, strict=False))
    product = convolve(
        x, kernel, counts, groups, list(zip(strides, dilations, base_dilations, low, flips, strict=True))
    )
    illegal = ["convolution", *some_illegal(rng)] if seed % 2 else [f"convolution.{f}" for f in rng.choice(forms, 5)]
    output = legalized(text, illegal)
    assert ("convolution" in output) != seed % 2
    # The interpreter aborts on some layouts of a convolution, so one that is left runs as a dot.
    [actual] = interpret(legalized(output, ["convolution"]), *inputs)
    np.testing.assert_array_equal(actual, product.transpose(orders[2]))


def convolve(x, kernel, counts, groups, windows):
    """The specification, element by element, with the batch and the features first."""
    batch, features, outputs = len(x) // groups[1], kernel.shape[1], len(kernel) // (groups[0] * groups[1])
    result = np.zeros([batch, len(kernel), *counts], x.dtype)
    for (n, o, *place), tap in itertools.product(np.ndindex(result.shape), np.ndindex(kernel.shape[2:])):
        at = [
            (p * stride + (size - 1 - t if flip else t) * dilation - low) / base
            for p, t, size, (stride, dilation, base, low, flip) in zip(
                place, tap, kernel.shape[2:], windows, strict=True
            )
        ]
        row = np.zeros(features, x.dtype)
        if all(index in range(size) for index, size in zip(at, x.shape[2:], strict=True)):
            first = o // outputs % groups[0] * features
            row = x[o // outputs % groups[1] * batch + n, first : first + features, *map(int, at)]
        with np.errstate(invalid="ignore", over="ignore"):
            result[n, o, *place] += (row * kernel[o, :, *tap]).sum(dtype=x.dtype)
    return result


@pytest.mark.parametrize("seed", range(40))
def test_pad(seed):
    rng = np.random.default_rng(seed)
    rank, dtype = rng.integers(1, 4), pick(rng, ["f32", "i1", "ui8"])
    shape, gaps, (low, high) = rng.integers(0, 5, rank), rng.integers(0, 3, rank), rng.integers(-4, 4, [2, rank])
    dilated = shape + gaps * np.maximum(shape - 1, 0)
    high = np.maximum(high, -dilated - low + (seed % 8 > 0))
    attributes = f"edge_padding_low = {array(low)}, edge_padding_high = {array(high)}, interior_padding = {array(gaps)}"
    text = generic("pad", [tensor(shape, dtype), tensor([], dtype)], [tensor(dilated + low + high, dtype)], attributes)
    illegal = [
        pick(rng, ["pad", "pad.interior", "pad.negative", "pad.variable"]),
        *["broadcast_in_dim"] * (seed % 3 == 0),
    ]
    check(text, illegal, draw(rng, shape, dtype), draw(rng, [], dtype))


@pytest.mark.parametrize("length", [0, 1, 2, 5, 8, 9, 67, 4100])
def test_reverse_and_iota(length):
    x = np.arange(6 * length, dtype=np.int32).reshape(2, length, 3)
    type_ = tensor(x.shape, "i32")
    assert (
        len(op_names(check(generic("reverse", [type_], [type_], f"dimensions = {array([1, 2])}"), ["reverse"], x)))
        < 120
    )
    check(generic("iota", [], [tensor(x.shape, "f32")], "iota_dimension = 1"), ["iota", "broadcast_in_dim"])
