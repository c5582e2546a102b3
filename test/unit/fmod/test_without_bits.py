"""Remainders on a target that has floats and i32, and no bit ops."""

import re

import numpy as np
import pytest
from unit.fmod.test_remainder import FLOATS, all_pairs, edges, fmod, random_bits
from unit.indexing.cases import NO_BIT_OPS

from shlo_patterns.core.types import dtype_named
from support import assert_same_bits, interpret, rewritten, run_on_xla


def legalized(name, size, divisor=None):
    tensor = f"tensor<{size}x{name}>"
    constant = "" if divisor is None else f"%c = stablehlo.constant dense<{divisor}> : {tensor}"
    text = f"""func.func @main(%x: {tensor}, %y: {tensor}) -> {tensor} {{ {constant}
      %r = stablehlo.remainder %x, {"%c" if constant else "%y"} : {tensor}  return %r : {tensor} }}"""
    after, [remark] = rewritten(text, f"legalize{{illegal=remainder,{NO_BIT_OPS},i8,i16,i64}}")
    assert remark.rewritten and not re.search("bitcast|shift", after)
    return after


@pytest.mark.parametrize("name", [*FLOATS, "f8E5M2"])
def test_edges_and_subnormals(name):
    x, y = all_pairs(edges(name)[::3])
    x, y = np.concatenate([x, random_bits(name, 60, 1)]), np.concatenate([y, random_bits(name, 60, 2)])
    assert_same_bits(interpret(legalized(name, len(x)), x, y)[0], fmod(x, y))


@pytest.mark.parametrize("name", FLOATS)
def test_random_bit_patterns_on_xla(name):
    x, y = random_bits(name, 100_000, 3), random_bits(name, 100_000, 4)
    expected, least = fmod(x, y), 2.0 ** (-1022 if name == "f64" else -126)
    with np.errstate(invalid="ignore"):  # XLA flushes subnormals.
        kept = ~np.any([(abs(z.astype(float)) > 0) & (abs(z.astype(float)) < least) for z in (y, expected)], axis=0)
    assert_same_bits(run_on_xla(legalized(name, len(x)), x, y)[0][kept], expected[kept])


@pytest.mark.parametrize("name", ["f16", "f32"])
def test_constant_divisors(name):
    x = np.concatenate([edges(name), random_bits(name, 60, 5)])
    for divisor in [*edges(name)[::5], *np.array([1, -0.25, 360, 0.1], x.dtype)]:
        y = np.full_like(x, divisor)
        assert_same_bits(interpret(legalized(name, len(x), hex(y.view(f"u{y.itemsize}")[0])), x, y)[0], fmod(x, y))


@pytest.mark.parametrize("divisor", [1, -1, 8, -8, -(2**31)])
def test_an_integer_power_of_two_needs_no_mask(divisor):
    x = np.array([*dtype_named("i32").limits, -9, -8, -1, 0, 7, 8], np.int32)
    expected = np.fmod(x.astype(np.int64), divisor).astype(np.int32)
    assert_same_bits(interpret(legalized("i32", len(x), divisor), x, x)[0], expected)
