"""Faults that random inputs all but never show. Each replacement is wrong on a few inputs that the programs imply."""

import jax.numpy as jnp
import pytest
from jax import lax
from verification_support import findings_of

from shlo_passes.verification.compare import comparison

N = 2000


def without(x, at):
    return jnp.concatenate([x[:at], x[at + 1 :]])


def in_chunks(reduce, x):
    """One of twenty chunks is an element short."""
    return reduce(jnp.stack([reduce(x[start : start + 100 - (start == 1300)]) for start in range(0, N, 100)]))


def in_a_loop(x):
    def step(number, best):
        return jnp.maximum(best, lax.dynamic_slice(x, [number * 500], [499]).max())

    return jnp.maximum(lax.fori_loop(0, 4, step, x[-1]), x[999::500].max())


def count(dtype):
    return lambda x: (x == 12345).sum(dtype=dtype).astype("int32")


def through(*dtypes):
    def convert(x):
        for dtype in dtypes:
            x = x.astype(dtype)
        return x

    return convert


def softmax(x):
    return jnp.exp(x) / jnp.exp(x).sum()


FLOATS, INTEGERS = f"{N}xf32", f"{N}xi32"
EXACT = {
    "maximum without the last": ("differs", FLOATS, jnp.max, lambda x: x[:-1].max()),
    "minimum without the first": ("differs", INTEGERS, jnp.min, lambda x: x[1:].min()),
    "seam among many": ("differs", FLOATS, jnp.max, lambda x: in_chunks(jnp.max, x)),
    "seam behind a reshape and a transpose": (
        "differs",
        f"{N}xi1",
        jnp.all,
        lambda x: without((~x).reshape(40, 50).T.reshape(N), 777).any() ^ True,
    ),
    "seam of a mask": ("differs", f"{N}xi1", jnp.any, lambda x: (x & (jnp.arange(N) != 1234)).any()),
    "seam of a loop": ("differs", INTEGERS, jnp.max, in_a_loop),
    "search for one number": ("differs", INTEGERS, lambda x: (x == 777).any(), lambda x: (x[:-1] == 777).any()),
    "two arrays are equal": ("differs", f"{INTEGERS}, {INTEGERS}", jnp.array_equal, lambda x, y: (x == y)[1:].all()),
    "sign of a contraction": ("differs", f"{FLOATS}, {FLOATS}", lambda x, y: x @ y > 0, lambda x, y: x[1:] @ y[1:] > 0),
    "wrong identity": ("differs", FLOATS, lambda x: (x + 20).max(), lambda x: (x + 20).max(initial=0)),
    "narrow count": ("differs", INTEGERS, count("int32"), count("int8")),
    "one boundary and one top bit": (
        "differs",
        "4xi32, 4xi32",
        lambda x, y: x,
        lambda x, y: jnp.where((y == 31) & (x >> 30 == -2), 0, x),
    ),
    "float rounded twice": ("differs", "f64", through("float16"), through("float32", "float16")),
    "integer rounded twice": ("differs", "i32", through("float16"), through("bfloat16", "float16")),
    "saturation at the limit": (
        "differs",
        "f32",
        through("float16"),
        lambda x: jnp.where(abs(x) * 2 == 131040, jnp.sign(x) * 65504, x).astype("float16"),
    ),
}
TOLERANT = {
    "overflow of a narrower type": ("differs", "4xf32", through("float32"), through("float16", "float32")),
    "overflow of an exponential": ("differs", "4xf32", lambda x: softmax(x - x.max()), softmax),
    "missing term of a mean": ("differs", FLOATS, lambda x: x.sum() / 1e9, lambda x: without(x, 700).sum() / 1e9),
    "narrower type of the same range": ("agrees", "4xf32", through("float32"), through("bfloat16", "float32")),
    "cancellation of large numbers": ("agrees", "4xf32, 4xf32", lambda x, y: (x + 0.1) - y, lambda x, y: x - y + 0.1),
}


@pytest.fixture(scope="module")
def findings():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(comparison, "_MOST_SHRINKS", 0)
        return findings_of(EXACT) | findings_of(TOLERANT, rtol=1e-2, atol=1e-3, trials=40)


@pytest.mark.parametrize("name", EXACT | TOLERANT)
def test_the_needle_is_found(findings, name):
    assert findings[name].outcome == (EXACT | TOLERANT)[name][0], findings[name]
