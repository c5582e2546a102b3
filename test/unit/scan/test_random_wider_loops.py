"""Drawn loops of the wider kinds, and their near misses, against the interpreter."""

import os

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax
from jax.nn import logsumexp, softplus
from scan_support import assert_close, at_sizes_of, drawn, exported_module, module_of, raised, with_sizes

from support import interpret, rewritten, run_on_xla

EXAMPLES = int(os.environ.get("LOOP_EXAMPLES", "20"))
LENGTHS = st.sampled_from([2, 3, 5, 8, 9, 13])
OPTIONS = st.sampled_from(["", "form=tree", "form=chlo", "target=gpu", "assume-finite=true"])
SEEDS = st.integers(0, 99).map(np.random.default_rng)

# For each kind: its type, the links of its steps, and a link that spoils it.
KINDS = {
    "log semiring": (
        "f32",
        [jnp.logaddexp, lambda h, x: softplus(h - x), lambda h, x: logsumexp(h[:, None] + jnp.outer(x, x), 0)],
        lambda h, x: jnp.logaddexp(h * x, x),
    ),
    "Möbius": (
        "f32",
        [lambda h, x: x / (3 + h), lambda h, x: (h + x) / (4 - h), lambda h, x: h - h * h / (h + 9 + x)],
        lambda h, x: h * h / (3 + x),
    ),
    "up to scale": (
        "f32",
        [lambda h, x: (y := h * (2 + x) + h[::-1] / 4) / jnp.linalg.norm(y)],
        lambda h, x: (h + x) / (abs(h).sum() + 1),
    ),
    "scaled clamp": (
        "f32",
        [
            lambda h, x: jnp.maximum(0.9 * h, x),
            lambda h, x: jnp.clip(x * h + x, -0.5, 0.7),
            lambda h, x: x - jnp.minimum(h, x) / 2,
        ],
        lambda h, x: jnp.maximum(h, x * h),
    ),
    "few states": (
        "i32",
        [
            lambda h, x: (h * h + x) % 3,
            lambda h, x: jnp.where(h > x, 1, -1),
            lambda h, x: jnp.arange(5)[::-1][h + x] & 7,
        ],
        lambda h, x: h * h + x,
    ),
}
CONTROLS = [lambda h, new, x: new, lambda h, new, x: jnp.where(x > 0, new, x)]
WRITES = [
    lambda y, k, x: y.at[k].add(x),
    lambda y, k, x: y.at[k].max(x),
    lambda y, k, x: y.at[k].set(x),
    lambda y, k, x: y.at[k].set(jnp.where(x > 0, y[k] * x, y[k])),
    lambda y, k, x: lax.dynamic_update_slice(y, jnp.stack([x, k]), [k]),
]
SPOILED_WRITES = [lambda y, k, x: y.at[k].add(y[x]), lambda y, k, x: y.at[k].set(2 * y[k] + x)]

ACROSS_THE_BATCH = [lambda h: h[::-1], lambda h: h - h[0], lambda h: h + h.max(0), lambda h: jnp.roll(h, 1, 0)]


@st.composite
def steps(draw, *, spoiled):
    """The type and the shape of what a step reads, and the step."""
    name = draw(st.sampled_from(list(KINDS)))
    dtype, links, spoiler = KINDS[name]
    chain = draw(st.lists(st.sampled_from(links), min_size=1, max_size=2)) + [spoiler] * spoiled
    control = draw(st.sampled_from(CONTROLS[: 1 if name in ("up to scale", "few states") else None]))
    every_step = draw(st.booleans())

    def body(old, xs):
        h = old
        for link, x in zip(chain, xs, strict=True):
            h = link(h, x)
        return control(old, h, xs[0]), old * h if every_step else None

    return dtype, f"{len(chain)}x2", body


@st.composite
def algebraic_loops(draw, *, spoiled):
    (dtype, shape, body), rng, reverse = draw(steps(spoiled=spoiled)), draw(SEEDS), draw(st.booleans())
    inputs = [drawn(f"{dtype}:2", rng), drawn(f"{dtype}:{draw(LENGTHS)}x{shape}", rng)]
    return module_of(lambda h, xs: lax.scan(body, h, xs, reverse=reverse), *inputs), inputs


@st.composite
def symbolic_loops(draw, *, spoiled):
    """The same steps on a symbolic batch, and at times for a symbolic length. The near misses mix the batch."""
    (dtype, shape, body), rng, reverse = draw(steps(spoiled=False)), draw(SEEDS), draw(st.booleans())
    mix = draw(st.sampled_from(ACROSS_THE_BATCH if spoiled else [lambda h: h]))
    specs = [f"{dtype}:bx2", f"{dtype}:{draw(st.one_of(LENGTHS, LENGTHS, st.just('n')))}xbx{shape}"]
    sizes = {"b": draw(st.sampled_from([1, 2, 3])), "n": draw(LENGTHS)}
    text = exported_module(
        lambda h, xs: lax.scan(lambda h, x: jax.vmap(body)(mix(h), x), h, xs, reverse=reverse), specs
    )
    return text, [drawn(with_sizes(spec, sizes), rng) for spec in specs]


@st.composite
def controlled_loops(draw, *, spoiled):
    """A sum and an array, under any bounds and exit: alone, as the inner loop of a flat nest, or under `vmap`."""
    length, rng, rows = draw(LENGTHS), draw(SEEDS), draw(st.sampled_from([1, 1, 3]))
    low = draw(st.sampled_from([lambda n: 1, lambda n: jnp.clip(-n, 1, 3)]))
    high = draw(st.sampled_from([lambda n: length, lambda n: jnp.minimum(n, length)]))
    goes_on = draw(st.sampled_from([lambda total: True, lambda total: total < 9]))
    scatter = draw(st.sampled_from(SPOILED_WRITES if spoiled else [*WRITES, None, None, None]))

    def row(r, carry, x, n):
        def step(carry):
            i, total, y = carry
            at = r * length + i
            return i + 1, total + x[at], scatter(y, total, x[at]) if scatter else y.at[at].add(y[at - 1])

        return lax.while_loop(lambda c: (c[0] < high(n)) & goes_on(c[1]), step, (low(n), 0, carry))[2]

    def loop(x, n):
        return lax.fori_loop(0, rows, lambda r, y: row(r, y, x, n), x) if rows > 1 else row(0, x, x, n)

    def lanes(x, n):
        def until(x, n):
            return lax.while_loop(
                lambda c: (c[0] < high(n)) & goes_on(c[1]), lambda c: (c[0] + 1, c[1] + x[c[0]]), (1, n)
            )

        return jax.vmap(until)(x.reshape(rows, length), n + jnp.arange(rows))

    rows = 1 if scatter else rows
    inputs = [drawn(f"i32:{rows * length}", rng), drawn("i32:", rng)]
    return module_of(loop if scatter else draw(st.sampled_from([loop, lanes])), *inputs), inputs


@settings(max_examples=EXAMPLES)
@given(algebraic_loops(spoiled=False), OPTIONS)
def test_raised_steps_agree(loop, options):
    text, inputs = loop
    assert_close(interpret(raised(text, options), *inputs), interpret(text, *inputs))


@settings(max_examples=EXAMPLES)
@given(algebraic_loops(spoiled=True) | controlled_loops(spoiled=True) | controlled_loops(spoiled=False))
def test_any_loop_stays_right(loop):
    text, inputs = loop
    assert_close(interpret(rewritten(text, "raise-scan")[0], *inputs), interpret(text, *inputs))


@settings(max_examples=EXAMPLES // 2)
@given(st.booleans().flatmap(lambda spoiled: st.tuples(symbolic_loops(spoiled=spoiled), st.just(spoiled))), OPTIONS)
def test_symbolic_loops_agree(drawn_loop, options):
    (text, inputs), spoiled = drawn_loop
    after, remarks = rewritten(text, f"raise-scan{{{options}}}")
    assert spoiled or all(remark.rewritten for remark in remarks), [remark.message for remark in remarks]
    run = run_on_xla if "chunks" in remarks[0].message else interpret  # A chunk is too long for the interpreter.
    assert_close(*(run(at_sizes_of(module, inputs), *inputs) for module in (after, text)))
