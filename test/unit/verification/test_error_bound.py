"""Holds hand-written parallel forms to the bound that is derived from a loop: fair ones pass, flawed ones do not."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax

from shlo_passes.verification.compare.comparison import compare
from shlo_passes.verification.pair import Allowance, Pair
from shlo_passes.verification.program import Program, TensorType
from shlo_passes.verification.settings import Settings
from shlo_passes.verification.worker.client import run_jobs
from shlo_patterns.core.types import dtype_named

STEPS = 16


def loop(step, start):
    return lambda *xs: lax.scan(lambda h, x: (step(h, *x),) * 2, jnp.full((), start, xs[0].dtype), xs)[1]


def in_loop(function):
    return lambda x: lax.scan(lambda h, x: (h + x, function(h + x)), jnp.float32(-0.0), x)[1]


def doubled(x, combine=jnp.add):
    """Every prefix, by combining with the one 1, 2, 4, ... places back."""
    for shift in (1, 2, 4, 8):
        x = jnp.concatenate([x[:shift], combine(x[:-shift], x[shift:])])
    return x


def textbook_gate(a, x):
    return lax.associative_scan(lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), (a, x))[1]


def triangular_sum(x):
    return jnp.where(jnp.signbit(doubled(x)) & (doubled(x) == 0), -0.0, jnp.tri(STEPS, dtype=x.dtype) @ x)


def lindley(x):
    sums = doubled(x)
    return sums - jnp.minimum(doubled(sums, jnp.minimum), 0)


def thresholds(h):
    return jnp.where(h > 0.5, jnp.floor(h), jnp.sin(h) / h) + h.astype(jnp.int32)


SUM = loop(jnp.add, -0.0)
# The outcome, the original, its replacement, and the types of their arguments.
CASES = {
    "sum": ("agrees", SUM, doubled, ["f32"]),
    "sum in bf16": ("agrees", SUM, lambda x: doubled(x.astype("float32")).astype(x.dtype), ["bf16"]),
    "queue": ("agrees", loop(lambda h, x: jnp.maximum(h + x, 0), 0), lindley, ["f32"]),
    "steps and poles of the state": ("agrees", in_loop(thresholds), lambda x: thresholds(doubled(x)), ["f32"]),
    "test of the state": ("agrees", in_loop(lambda h: h > 1), lambda x: doubled(x) > 1, ["f32"]),
    "wrong test of the state": ("differs", in_loop(lambda h: h > 1), lambda x: doubled(x) > 1.1, ["f32"]),
    "wrong function of the state": ("differs", in_loop(jnp.tanh), lambda x: jnp.tanh(doubled(x) * 1.001), ["f32"]),
    "lost -0": ("differs", SUM, lambda x: lax.associative_scan(jnp.add, x), ["f32"]),
    "NaN reaches earlier results": ("differs", SUM, triangular_sum, ["f32"]),
    "no overflow guard": ("differs", loop(lambda h, a, x: a * h + x, 0), textbook_gate, ["f32", "f32"]),
    "summed in f16": ("differs", SUM, lambda x: doubled(x.astype("float16")).astype(x.dtype), ["f32"]),
    "op without a bound": (
        "unchecked",
        in_loop(lambda h: lax.bitcast_convert_type(h, jnp.int32)),
        lambda x: lax.bitcast_convert_type(doubled(x), jnp.int32),
        ["f32"],
    ),
}


def pair_of(before, after, names):
    types = tuple(TensorType((STEPS,), dtype_named(name)) for name in names)
    arguments = [jax.ShapeDtypeStruct(type_.shape, type_.dtype.numpy) for type_ in types]
    programs = (Program(jax.jit(function).lower(*arguments).as_text().encode()) for function in (before, after))
    return Pair(*programs, types, Allowance(frozenset(["stablehlo.while"])))


@pytest.fixture(scope="module")
def findings():
    pairs = [pair_of(*case[1:]) for case in CASES.values()]
    return dict(
        zip(CASES, run_jobs(pairs, lambda pair, worker: compare(pair, worker, Settings()), Settings()), strict=True)
    )


@pytest.mark.parametrize("name", CASES)
def test_the_bound_tells_fair_from_flawed(findings, name):
    assert findings[name].outcome == CASES[name][0], findings[name]
