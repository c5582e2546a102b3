"""Loops from `jax.export` with a symbolic batch or length, each raised once and run at several sizes."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.nn import logsumexp
from scan_support import (
    assert_close,
    at_sizes_of,
    drawn,
    exported_module,
    first,
    gated,
    gradient,
    raised,
    scan,
    with_sizes,
    zeros,
)

from support import interpret, op_names, rewritten, run_on_xla, tool

fori = lax.fori_loop


def batched(function):
    return jax.vmap(function, 1)


def each(step, start, *xs):
    return lax.scan(lambda y, x: (step(y, *x), None), start, xs)[0]


def min_gru(w, x):
    return scan(lambda h, x: h + jax.nn.sigmoid(x @ w) * (x - h), zeros)(x)[1]


def top_p(x):
    return lax.while_loop(lambda c: (c[0] < len(x)) & (c[1] < 2), lambda c: (c[0] + 1, c[1] + abs(x[c[0]])), (0, 0.0))


def in_place(x):
    return fori(1, x.shape[1], lambda i, x: x.at[:, i].add(x[:, i - 1]), x)


BATCHES = {
    "sum": (scan(jnp.add, zeros), "i32:19xb"),
    "gated": (gated, "f32:40xbx2", "f32:40xbx2"),
    "backwards": (scan(lambda h, x: 0.9 * h + x, first, reverse=True), "f32:11xbx2"),
    "unrolled": (scan(lambda h, x: 3 * h + x, zeros, unroll=2), "i32:11xb"),
    "last state": (lambda x: each(jnp.maximum, x[0], x), "f32:11xb"),
    "in place": (in_place, "i32:bx9"),
    "two sizes": (gated, "f32:9xbxd", "f32:9xbxd"),
    "a decay for each lane": (lambda a, x: scan(lambda h, x: a[:, None] * h + x, zeros)(x), "f32:b", "f32:9xbx2"),
    "matrix": (lambda a, x: scan(lambda h, x: h @ a + x, zeros)(x), "f32:2x2", "f32:9xbx2"),
    "parts of the state": (scan(lambda h, x: jnp.stack([h[:, 1], h[:, 0] + x[:, 0]], 1), first), "i32:9xbx2"),
    "mean over the batch": (lambda x: each(lambda total, x: total + x.mean(0), jnp.zeros(2), x), "f32:9xbx2"),
    "complex": (scan(lambda h, x: 0.9j * h + x, zeros), "c64:9xb"),
    "branches": (scan(lambda h, k, x: lax.cond(k, lambda: h + x, lambda: x), zeros), "b:9", "f32:9xb"),
    "training": (gradient(min_gru, 2), "f32:2x2", "f32:9xbx2"),
    "nest": (lambda x: scan(lambda h, x: h + scan(jnp.add, zeros)(x)[1], zeros)(x), "i32:9x11xb"),
    "HMM": (lambda a, x: batched(scan(lambda h, x: logsumexp(h + a, 1) + x, zeros))(x), "f32:2x2", "f32:9xbx2"),
    "normalized": (batched(scan(lambda h, x: (y := h * (2 + x) + h[::-1]) / y.sum(), jnp.ones(2))), "f32:9xbx2"),
    "fraction": (scan(lambda h, x: 1 / (4 + x - h), zeros), "f32:9xb"),
    "envelope": (scan(lambda h, x: jnp.maximum(0.9 * h, x), zeros), "f32:9xb"),
    "trigger": (batched(scan(lambda h, x: jnp.where(h, x > -0.3, x > 0.3), False)), "f32:9xb"),
    "backtracking": (batched(scan(lambda h, row: row[h], 0, reverse=True)), "u8:9xbx6"),
    "argmax": (scan(lambda h, x: h + x.argmax(1), lambda x: jnp.zeros(x.shape[0], int)), "f32:9xbx3"),
    "histogram": (batched(lambda k: each(lambda y, k: y.at[k].add(1), jnp.zeros(6, int), k)), "i32:9xb"),
    "last writer": (lambda k, x: each(lambda y, k, x: y.at[k].set(x), x[:5], k, x), "i32:19", "f32:19xb"),
    "capped count": (lambda n, x: fori(0, jnp.minimum(n + 4, 9), lambda i, h: 3 * h + x[i], x[0]), "i32:", "i32:9xb"),
    "an exit for each lane": (batched(top_p), "f32:9xb"),
    "a count for each lane": (
        batched(lambda x: fori(0, jnp.minimum(x[0], 9), lambda i, h: 3 * h + x[i], 1)),
        "i32:9xb",
    ),
}
LENGTHS = {
    "forwards": (scan(lambda h, x: 3 * h + x, zeros), "i32:nx2"),
    "backwards, with a batch": (scan(lambda h, x: 3 * h + x, zeros, reverse=True), "i32:nxb"),
    "by index": (lambda x: fori(0, x.shape[0], lambda i, c: (c[0] + x[i], c[1].at[i].set(c[0])), (0, x)), "i32:n"),
    "past the end": (
        lambda x: fori(0, x.shape[0] + 9, lambda i, y: lax.dynamic_update_slice(y, i[None], [i]), x),
        "i32:n",
    ),
}
ACROSS_THE_BATCH = {
    "centred state": (scan(lambda h, x: h - h.mean(0) + x, zeros), "f32:9xb", "depend on the size of its batch"),
    "reversed state": (scan(lambda h, x: h[::-1] + x, zeros), "f32:9xb", "works along a dynamic dimension"),
    "first lane": (scan(lambda h, x: h[0] + x, zeros), "f32:9xb", "works along a dynamic dimension"),
    "lane numbers": (scan(lambda h, x: h + jnp.arange(x.shape[0]), zeros), "i32:9xb", "works along a dynamic"),
    "integer total": (scan(lambda h, x: h + x.sum(), 0), "i32:9xb", "works along a dynamic dimension"),
    "flattened": (scan(lambda h, x: h + x.ravel(), lambda x: x.ravel()), "i32:9xbx2", "merges or splits"),
    "nonlinear": (scan(lambda h, x: jnp.tanh(h + x), zeros), "f32:9xb", "because of stablehlo.tanh"),
}


# The rows have `%k` elements. Nothing says that `%x` and `%y` are no wider, or that `%a` has more than one element.
LOOSE_SIZES = """
func.func @main(%size: tensor<?xi32>, %a: tensor<?xi32>, %x: tensor<4x?xi32>, %y: tensor<4x?xi32>) -> tensor<4x?xi32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %four = stablehlo.constant dense<4> : tensor<i32>
  %zeros = stablehlo.constant dense<0> : tensor<1xi32>
  %ones = stablehlo.constant dense<1> : tensor<1xi32>
  %strides = stablehlo.constant dense<1> : tensor<2xi32>
  %k = stablehlo.get_dimension_size %size, dim = 0 : (tensor<?xi32>) -> tensor<i32>
  %ks = stablehlo.reshape %k : (tensor<i32>) -> tensor<1xi32>
  %shape = stablehlo.concatenate %ones, %ks, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  %first = stablehlo.dynamic_reshape %size, %shape : (tensor<?xi32>, tensor<2xi32>) -> tensor<1x?xi32>
  %r:3 = stablehlo.while(%i = %zero, %h = %first, %out = %y) : tensor<i32>, tensor<1x?xi32>, tensor<4x?xi32> cond {
    %more = stablehlo.compare LT, %i, %four : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %is = stablehlo.reshape %i : (tensor<i32>) -> tensor<1xi32>
    %start = stablehlo.concatenate %is, %zeros, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
    %limit = stablehlo.add %start, %shape : tensor<2xi32>
    %row = stablehlo.real_dynamic_slice %x, %start, %limit, %strides
      : (tensor<4x?xi32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<1x?xi32>
    %gain = stablehlo.dynamic_broadcast_in_dim %a, %shape, dims = [1]
      : (tensor<?xi32>, tensor<2xi32>) -> tensor<1x?xi32>
    %scaled = stablehlo.multiply %gain, %h : tensor<1x?xi32>
    %new = stablehlo.add %scaled, %row : tensor<1x?xi32>
    %written = stablehlo.dynamic_update_slice %out, %new, %i, %zero
      : (tensor<4x?xi32>, tensor<1x?xi32>, tensor<i32>, tensor<i32>) -> tensor<4x?xi32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %new, %written : tensor<i32>, tensor<1x?xi32>, tensor<4x?xi32>
  }
  return %r#2 : tensor<4x?xi32>
}"""


def assert_agrees_at(text, after, specs, run=interpret, **sizes):
    inputs = [drawn(with_sizes(spec, sizes), np.random.default_rng(seed)) for seed, spec in enumerate(specs)]
    assert_close(*(run(at_sizes_of(module, inputs), *inputs) for module in (after, text)))


@pytest.mark.parametrize("name", BATCHES)
def test_a_symbolic_batch_is_raised(name):
    function, *specs = BATCHES[name]
    text = exported_module(function, specs)
    after, remarks = rewritten(text, "raise-scan")
    assert "stablehlo.while" not in op_names(after), [remark.message for remark in remarks]
    for size in 1, 3:
        assert_agrees_at(text, after, specs, b=size, d=2)


@pytest.mark.parametrize("name", ACROSS_THE_BATCH)
def test_near_misses_stay(name):
    function, spec, reason = ACROSS_THE_BATCH[name]
    text = exported_module(function, [spec])
    after, remarks = rewritten(text, "raise-scan")
    assert op_names(after) == op_names(text)
    assert reason in remarks[-1].message


@pytest.mark.parametrize("name", LENGTHS)
def test_a_symbolic_length_runs_in_chunks(name):
    function, spec = LENGTHS[name]
    text = exported_module(function, [spec])
    after, remarks = rewritten(text, "raise-scan")
    assert "chunks of 4096 steps" in remarks[0].message
    assert all(remark.rewritten for remark in remarks)
    for length in 3, 8195:
        assert_agrees_at(text, after, [spec], run_on_xla, n=length, b=2)


def test_a_batch_over_the_budget_runs_in_chunks():
    specs = ["i32:3001xbx4"]
    text = exported_module(BATCHES["unrolled"][0], specs)
    after, [remark] = rewritten(text, "raise-scan{max-scratch=1}")
    assert "in chunks of" in remark.message
    assert_agrees_at(text, after, specs, run_on_xla, b=3)


@pytest.mark.parametrize("gains", [1, 2])
def test_arrays_may_be_wider_than_the_batch(gains):
    assert_agrees_at(LOOSE_SIZES, raised(LOOSE_SIZES), ["i32:2", f"i32:{gains}", "i32:4x3", "i32:4x5"])


def test_rows_that_start_elsewhere_stay():
    text = LOOSE_SIZES.replace("%new, %i, %zero", "%new, %i, %one")
    _, remarks = rewritten(text, "raise-scan")
    assert "may take only a part of a dynamic dimension" in remarks[-1].message


@pytest.mark.parametrize(
    ("passes", "said"),
    [
        ("raise-scan{target=cpu}", "on a CPU the loop stays"),
        ("raise-scan{reassociate=false}", "reassociate is off"),
        ("raise-scan{only-marked=true}", "it is not marked"),
        ("legalize{illegal=while}", "4000 steps raised"),
    ],
)
def test_options_hold_for_a_symbolic_batch(passes, said):
    _, remarks = rewritten(exported_module(scan(jnp.add, zeros), ["f32:4000xb"]), passes)
    assert said in remarks[-1].message


def test_the_raised_module_is_called_like_the_exported_one():
    function = scan(lambda h, x: 3 * h + x, zeros)
    exported = jax.export.export(jax.jit(function))(jax.ShapeDtypeStruct(jax.export.symbolic_shape("9, b"), int))
    portable = tool("--raise-scan", "--emit=portable", stdin=exported.mlir_module_serialized).data
    x = drawn("i32:9x3", np.random.default_rng(0))
    results = dataclasses.replace(exported, mlir_module_serialized=portable).call(x)
    assert_close([*map(np.asarray, results)], [*map(np.asarray, function(x))])
