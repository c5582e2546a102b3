"""Decomposed remainders against NumPy's `fmod`, on the interpreter and on XLA."""

import itertools
import re

import numpy as np
import pytest

from shlo_patterns.core.types import dtype_named
from support import assert_same_bits, interpret, op_names, rewritten, run_on_xla

FLOATS = ["f16", "bf16", "f32", "f64"]
INTEGERS = [f"{sign}i{bits}" for sign in ("", "u") for bits in (4, 8, 16, 32, 64)]


def decomposed(name, size, divisor=None, mode="exact"):
    tensor = f"tensor<{size}x{name}>"
    constant = "" if divisor is None else f"%c = stablehlo.constant dense<{divisor}> : {tensor}"
    text = f"""func.func @main(%x: {tensor}, %y: {tensor}) -> {tensor} {{
      {constant}
      %r = stablehlo.remainder %x, {"%c" if constant else "%y"} : {tensor}
      return %r : {tensor}
    }}"""
    after, _ = rewritten(text, f"decompose-fmod{{mode={mode}}}")
    assert not {"stablehlo.remainder", "stablehlo.while"} & set(op_names(after))
    return after


def fmod(x, y):
    with np.errstate(all="ignore"):
        return np.fmod(x.astype(np.float64), y.astype(np.float64)).astype(x.dtype)


def random_bits(name, size, seed):
    dtype = dtype_named(name).numpy
    return np.frombuffer(np.random.default_rng(seed).bytes(size * dtype.itemsize), dtype)


def edges(name):
    """Zeros, subnormals, the ends of the range, infinities and NaNs with their neighbours, in both signs."""
    dtype = dtype_named(name).numpy
    unsigned = np.dtype(f"u{dtype.itemsize}")
    one, three, infinity = np.array([1, 3, np.inf], dtype).view(unsigned).tolist()
    least_normal = infinity & -infinity
    magnitudes = [0, 1, 2, 3, 7, *(n + step for n in (least_normal, one, three, infinity) for step in (-1, 0, 1))]
    magnitudes += [2 * least_normal - 1, infinity - least_normal]
    return np.array([m | sign << 8 * dtype.itemsize - 1 for m in magnitudes for sign in (0, 1)], unsigned).view(dtype)


def all_pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


@pytest.mark.parametrize("run", [interpret, run_on_xla])
@pytest.mark.parametrize("name", FLOATS)
def test_float_edges(name, run):
    x, y = all_pairs(edges(name))
    assert_same_bits(run(decomposed(name, len(x)), x, y)[0], fmod(x, y))


@pytest.mark.parametrize("name", FLOATS)
def test_random_bit_patterns(name):
    size = 200_000
    x, y = random_bits(name, size, 1), random_bits(name, size, 2).copy()
    # Random bits are seldom subnormal, where the modulus can be as small as 1.
    small = y.view(f"u{y.itemsize}")[: size // 4]
    small >>= np.random.default_rng(3).integers(4, 8 * y.itemsize, len(small)).astype(small.dtype)
    assert_same_bits(run_on_xla(decomposed(name, size), x, y)[0], fmod(x, y))


@pytest.mark.parametrize("name", ["f8E4M3FN", "f8E5M2", "f8E4M3FNUZ"])
def test_eight_bit_floats(name):
    x, y = random_bits(name, 1500, 4), random_bits(name, 1500, 5)
    assert_same_bits(interpret(decomposed(name, len(x)), x, y)[0], fmod(x, y))


@pytest.mark.parametrize("name", FLOATS)
def test_constant_float_divisors(name):
    x = np.concatenate([edges(name), random_bits(name, 100, 6)])
    general = len(op_names(decomposed(name, len(x))))
    for divisor in [*edges(name)[::3], *np.array([2, -0.5, 360, 0.1], x.dtype)]:
        y = np.full_like(x, divisor)
        after = decomposed(name, len(x), hex(y.view(f"u{y.itemsize}")[0]))
        assert_same_bits(interpret(after, x, y)[0], fmod(x, y))
        if np.isfinite(divisor) and divisor != 0:
            assert len(op_names(after)) < general


@pytest.mark.parametrize("name", INTEGERS)
def test_integers(name):
    dtype = dtype_named(name)
    low, high = dtype.limits
    numbers = [n for n in (low, low + 1, -7, -4, -1, 0, 1, 2, 3, 4, high // 2 + 1, high) if low <= n <= high]

    def expected(pairs):
        return np.array([abs(x) % abs(y) * (-1 if x < 0 else 1) for x, y in pairs], dtype.numpy)

    pairs = [(x, y) for x, y in itertools.product(numbers, repeat=2) if y]
    xs, ys = (np.array(side, dtype.numpy) for side in zip(*pairs, strict=True))
    assert_same_bits(interpret(decomposed(name, len(pairs)), xs, ys)[0], expected(pairs))
    xs = np.array(numbers, dtype.numpy)
    for y in filter(None, numbers):
        after = decomposed(name, len(xs), y)
        assert_same_bits(interpret(after, xs, xs)[0], expected((x, y) for x in numbers))
        assert ("stablehlo.divide" in after) == (abs(y).bit_count() != 1)


@pytest.mark.parametrize("name", ["f16", "bf16", "f32", "f8E5M2", "i32"])
def test_no_64_bit_type_comes_in(name):
    assert not re.search(r"[if]64>", decomposed(name, 4))


def test_dynamic_shapes():
    x, y = all_pairs(edges("f32")[::3])
    assert_same_bits(interpret(decomposed("f32", "?"), x, y)[0], fmod(x, y))


def test_the_fast_formula_and_where_it_fails():
    x, y = np.float32([7, -7.5, 1e10, 1, 5, -6]), np.float32([2, 2, 3, 0.1, np.inf, 3])
    assert_same_bits(interpret(decomposed("f32", 6, mode="fast"), x, y)[0], np.float32([1, -1.5, 0, 0, np.nan, 0]))
    assert_same_bits(interpret(decomposed("f32", 6), x, y)[0], np.float32([1, -1.5, 1, 0.09999999, 5, -0.0]))
