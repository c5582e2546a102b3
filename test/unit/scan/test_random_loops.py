"""Drawn loops and their near misses, in every form, against the interpreter."""

import jax.numpy as jnp
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax
from scan_support import assert_close, drawn, module_of, raised

from support import interpret, rewritten

LENGTHS = st.sampled_from([0, 1, 2, 3, 4, 5, 7, 8, 9, 13, 15, 16, 17, 31, 33, 63, 64, 65, 67])
OPTIONS = st.sampled_from(["", "form=tree", "form=reduce-window", "form=chlo", "target=gpu", "assume-finite=true"])
STEPS = {
    "i32": [
        [lambda h, x: h + x],
        [lambda h, x: h * x, lambda h, x: x - h, lambda h, x: 3 * h + x, lambda h, x: h + h[::-1] * x],
        [jnp.maximum, jnp.minimum, lambda h, x: jnp.maximum(h, h[::-1])],
        [jnp.bitwise_and, jnp.bitwise_or, jnp.bitwise_xor, lambda h, x: ~h],
    ],
    "f32": [
        [lambda h, x: h + x],
        [lambda h, x: 0.5 * h + x, lambda h, x: x - 0.25 * h[::-1]],
        [lambda h, x: h * x, lambda h, x: x - h, lambda h, x: h / (2 + x), lambda h, x: (h + h.sum() * x) / 3],
        [jnp.maximum, jnp.minimum, jnp.add, jnp.subtract],
        [jnp.add, lambda h, x: jnp.maximum(h, h[::-1] + x)],
    ],
}
NEAR_MISSES = [lambda h, x: abs(h), lambda h, x: jnp.where(h > x, h, 0), lambda h, x: jnp.maximum(h * x, x)]
CONTROLS = [
    lambda h, new, x: new,
    lambda h, new, x: jnp.where(x > 0, new, h),
    lambda h, new, x: jnp.where(x > 0, new, x),
]


@st.composite
def scans(draw, spoilers=()):
    dtype, length = draw(st.sampled_from(list(STEPS))), draw(LENGTHS)
    links = st.tuples(st.sampled_from(draw(st.sampled_from(STEPS[dtype]))), st.sampled_from(CONTROLS))
    chain = draw(st.lists(links, min_size=1, max_size=3))
    if spoilers:
        chain.append((draw(st.sampled_from(spoilers)), CONTROLS[0]))
    output = draw(st.sampled_from([lambda old, new: new, lambda old, new: old * new, lambda old, new: None]))
    options = {"reverse": draw(st.booleans()), "unroll": draw(st.sampled_from([1, 1, 2]))}

    def body(old, xs):
        h = old
        for (step, control), x in zip(chain, xs, strict=True):
            h = control(h, step(h, x), x)
        return h, output(old, h)

    rng, width = np.random.default_rng(draw(st.integers(0, 99))), draw(st.integers(1, 2))
    inputs = [drawn(f"{dtype}:{width}", rng), drawn(f"{dtype}:{length}x{len(chain)}x{width}", rng)]
    return module_of(lambda h, xs: lax.scan(body, h, xs, **options), *inputs), inputs


@st.composite
def in_place_loops(draw, margin):
    """Reads and writes of windows around a moving index. With too small a margin, some are clamped."""
    length, stride = draw(LENGTHS), draw(st.sampled_from([1, 1, 2, 3, -1, -2]))
    offsets, sizes = st.integers(-3, 3), st.integers(1, 3)
    updates = draw(st.lists(st.tuples(offsets, offsets, offsets, sizes, st.integers(0, 1)), min_size=1, max_size=3))
    span = abs(stride) * length
    start = margin + span * (stride < 0)

    def body(carry):
        i, x = carry
        for first, second, target, size, row in updates:
            reads = [lax.dynamic_slice(x, (0, i + offset), (2, size)) for offset in (first, second)]
            x = lax.dynamic_update_slice(x, reads[0][:1] - 3 * reads[1][1:], (row, i + target))
        return i + stride, x

    def loop(x):
        return lax.while_loop(lambda carry: carry[0] != start + stride * length, body, (start, x))

    inputs = [drawn(f"i32:2x{span + 2 * margin + 3}", np.random.default_rng(0))]
    return module_of(loop, *inputs), inputs


@settings(max_examples=120)
@given(scans() | in_place_loops(margin=3), OPTIONS)
def test_raised_loops_agree(loop, options):
    text, inputs = loop
    assert_close(interpret(raised(text, options), *inputs), interpret(text, *inputs))


@settings(max_examples=40)
@given(scans(NEAR_MISSES) | in_place_loops(margin=1))
def test_near_misses_stay_right(loop):
    text, inputs = loop
    after, _ = rewritten(text, "raise-scan")
    assert_close(interpret(after, *inputs), interpret(text, *inputs))
