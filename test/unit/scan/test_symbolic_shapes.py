"""Loops from `jax.export` with a symbolic batch or length, each raised once and run at several sizes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.nn import logsumexp
from scan_support import assert_close, at_sizes_of, drawn, exported_module, first, gated, gradient, scan, zeros

from support import interpret, op_names, rewritten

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
    "a count for each lane": (
        batched(lambda x: fori(0, jnp.minimum(x[0], 9), lambda i, h: 3 * h + x[i], 1)),
        "i32:9xb",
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


def assert_agrees_at(text, after, specs, **sizes):
    for name, size in sizes.items():
        specs = [spec[: spec.index(":")] + spec[spec.index(":") :].replace(name, str(size)) for spec in specs]
    inputs = [drawn(spec, np.random.default_rng(seed)) for seed, spec in enumerate(specs)]
    assert_close(*(interpret(at_sizes_of(module, inputs), *inputs) for module in (after, text)))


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
