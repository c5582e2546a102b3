"""Loops beyond counted linear recurrences, and their near misses: run-time counts, computed addresses, nests."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scan_support import assert_close, drawn, module_of

from support import interpret, op_names, rewritten, run_on_xla

fori = lax.fori_loop
COUNTS = [-2, 1, 7, 40]


def until(test, step, start):
    """A loop over (i, state), from i = 0."""
    return lax.while_loop(lambda c: test(*c), lambda c: (c[0] + 1, step(*c)), (0, start))


def each(step, start, *xs, **options):
    return lax.scan(lambda y, x: (step(y, *x), None), start, xs, **options)[0]


def nest(rows, columns, body, start):
    return fori(*rows, lambda i, x: fori(*columns(i), lambda j, x: body(i, j, x), x), start)


def capped(n):
    return jnp.minimum(n, 12)


def running_sum(i, x):
    return x.at[i].add(x[i - 1])


def compacted(x):
    return fori(0, len(x), lambda i, c: (c[0].at[c[1]].set(x[i]), c[1] + (x[i] > 0)), (0 * x, 0))


def first_maximum(x, n):
    return fori(0, capped(n), lambda i, h: jnp.where(x[i] > h, x[i], h), -9.0)


def nucleus(x, n):
    return until(lambda i, s: (i < 12) & (s < n / 4), lambda i, s: s + abs(x[i]), 0.0)


def first_above(x, n):
    """Its test reads the array, and its state is a vector."""
    return until(lambda i, h: (i < 12) & (x[i] < n), lambda i, h: 3 * h[::-1] + x[i], jnp.arange(2))


def lanes_that_meet(x):
    """It is masked as under `vmap`, but a lane reads its neighbour, which may have stopped."""

    def goes_on(carry):
        return (carry[0] < 9) & (carry[1] < 9)

    def step(carry):
        i, total = carry
        return lax.select(goes_on(carry), i + 1, i), lax.select(goes_on(carry), total[::-1] + abs(x), total)

    return lax.while_loop(lambda carry: goes_on(carry).any(), step, (0 * x, 0 * x))


def poisoned(x, n):
    """The steps that are not taken would read NaN."""
    x = jnp.where(jnp.arange(12) < n, x, jnp.nan)
    return fori(0, capped(n), lambda i, c: (c[0] * x[i] + 1, c[1].at[i].set(c[0])), (1.0, jnp.zeros(12)))


def by_row_and_column(step):
    return lambda x: fori(1, x.size, lambda t, x: step(*divmod(t, x.shape[1]), x), x)


# Functions of an array and a count, with what the first remark says.
RUN_TIME = {
    "capped": (lambda x, n: fori(0, capped(n), lambda i, h: 0.9 * h + x[i], 0.0), "f32:12", "at most 12"),
    "capped in place": (lambda x, n: fori(1, capped(n), running_sum, x), "i32:12", "at most 11"),
    "both ends": (lambda x, n: fori(jnp.maximum(n - 9, 1), capped(n), running_sum, x), "i32:12", "at most 11"),
    "backwards": (
        lambda x, n: lax.while_loop(lambda c: c[0] > 0, lambda c: (c[0] - 1, 3 * c[1] + x[c[0]]), (capped(n), 1)),
        "i32:13",
        "at most 12",
    ),
    "a window anywhere": (lambda x, n: fori(n, n + 4, lambda i, h: 3 * h + x[i], 0), "i32:12", "at most 4"),
    "cap past the array": (lambda x, n: fori(0, capped(n), lambda i, y: y.at[i].set(x[i] + i), x), "i32:9", "at most"),
    "no holds": (first_maximum, "f32:12", "at most 12"),
    "no trace": (poisoned, "f32:12", "at most 12"),
    "no trap": (lambda x, n: fori(0, capped(n), lambda i, h: h + lax.div(x[i], n - i), 0), "i32:12", "at most 12"),
    "a divisor of -1": (
        lambda x, n: fori(0, capped(n), lambda i, h: h + lax.div(x[i], -1 - i), 0),
        "i32:12",
        "at most",
    ),
    "few states": (lambda x, n: fori(0, capped(n), lambda i, h: (h * h + x[i]) % 3, x[0]), "i32:12x2", "at most 12"),
    "vmap": (
        lambda x, n: jax.vmap(lambda x, n: fori(0, capped(n), lambda i, h: 3 * h + x[i], 1))(x, n + jnp.arange(2)),
        "i32:2x12",
        "at most 12",
    ),
    "top-p": (nucleus, "f32:12", "12"),
    "top-p under vmap": (lambda x, n: jax.vmap(nucleus, (0, None))(x, n), "f32:3x12", "at most 12"),
    "exit under two vmaps": (
        lambda x, n: jax.vmap(jax.vmap(lambda x: first_above(x, n)), 1)(x),
        "i32:2x3x12",
        "at most 12",
    ),
    "overdraft": (
        lambda x, n: until(
            lambda i, c: (i < 12) & (c[0] >= 0), lambda i, c: (c[0] + x[i], c[1].at[i].set(c[0])), (n, x)
        ),
        "i32:12",
        "at most 12",
    ),
    "search": (lambda x, n: until(lambda i, _: (i < 12) & (x[i] < n), lambda i, h: h, 0), "i32:12", "at most 12"),
    "exit on the array": (
        lambda x, n: until(lambda i, y: (i < 11) & (y[i] < n), lambda i, y: y.at[i + 1].add(y[i]), abs(x)),
        "i32:12",
        "at most 11",
    ),
}
# These keep one loop, which runs once or not at all while the count stays within the arrays.
WITHOUT_LIMIT = {
    "reads clamp": (lambda x, n: fori(0, 4 * n, lambda i, h: 3 * h + x[i], 0), "chunks of 64"),
    "writes drop": (lambda x, n: fori(0, 4 * n, lambda i, c: (c[0] + x[i], c[1].at[i].set(c[0])), (0, x)), "chunks"),
    "both ends": (lambda x, n: fori(-n, 4 * n, lambda i, h: 3 * h + x[i], 0), "chunks"),
    "in place": (lambda x, n: fori(1, n, running_sum, x), "the 11 steps that stay inside"),
}
SCATTERED = {
    "histogram": (lambda k: each(lambda y, k: y.at[k].add(1), jnp.zeros(6, int), k), "i32:30"),
    "segment sum": (lambda k, x: each(lambda y, k, x: y.at[k].add(x), x[:5], k, x), "i32:30", "f32:30x3"),
    "segment maximum": (lambda k, x: each(lambda y, k, x: y.at[:, k].max(x), x[:5].T, k, x), "i32:30", "f32:30x3"),
    "spelled out": (lambda k, x: each(lambda y, k, x: y.at[k].set(y[k] - x + 1), x[:5], k, x), "i32:30", "i32:30"),
    "last writer": (lambda k, x: each(lambda y, k, x: y.at[k].set(x), x[:5], k, x), "i32:30", "f32:30x2"),
    "two writers": (
        lambda k, x: each(lambda y, k, x: y.at[k].set(x).at[k // 2].set(-x), x[:5], k, x, unroll=2),
        *("i32:30", "f32:30"),
    ),
    "clamped windows": (
        lambda k, x: each(lambda y, k, x: lax.dynamic_update_slice(y, x, [k]), jnp.ones(7), k, x),
        *("i32:30", "f32:30x3"),
    ),
    "some of a row": (
        lambda k, x: each(lambda y, k, x: y.at[k].set(jnp.where(x > 0, x, y[k])), x[:5], k, x),
        *("i32:30", "f32:30x3"),
    ),
    "under a branch": (
        lambda k, x: each(
            lambda y, k, x: lax.cond(x > 0, lambda: y.at[k].add(x).at[-k].add(1), lambda: y), x[:5], k, x
        ),
        *("i32:30", "i32:30"),
    ),
    "confusion matrix": (lambda k: each(lambda y, k: y.at[k[0], k[1]].add(1), jnp.zeros((4, 5), int), k), "i32:30x2"),
    "many at each step": (lambda k: each(lambda y, k: y.at[k].add(k), jnp.zeros(6, int), k), "i32:9x4"),
    "vmap": (jax.vmap(lambda k: each(lambda y, k: y.at[k].set(k), jnp.zeros(6, int), k)), "i32:2x9"),
    "seen": (lambda k: each(lambda y, k: y.at[k].set(True), jnp.zeros(20, bool), k), "u8:9"),
    "compaction": (compacted, "i32:19"),
    "dropped": (lambda x: fori(1, 12, lambda i, x: x.at[i].add(1), x), "f32:9"),
    "ring buffer": (lambda x: fori(0, 19, lambda i, y: y.at[i % 4].set(x[i]), x[:4]), "f32:19"),
}
NESTS = {
    "flat rows": (lambda x: nest((0, 4), lambda i: (1, 6), lambda i, j, x: running_sum(6 * i + j, x), x), "i32:24"),
    "flat columns": (
        lambda x: nest((1, 4), lambda i: (0, 6), lambda i, j, x: x.at[6 * i + j].add(x[6 * (i - 1) + j]), x),
        "i32:24",
    ),
    "flat bounds": (
        lambda x: nest((0, 4), lambda i: (6 * i + 1, 6 * i + 6), lambda i, j, x: running_sum(j, x), x),
        "i32:24",
    ),
    "three deep": (
        lambda x: fori(
            0, 2, lambda k, x: nest((0, 3), lambda i: (1, 4), lambda i, j, x: running_sum(12 * k + 4 * i + j, x), x), x
        ),
        "i32:24",
    ),
    "split counter": (by_row_and_column(lambda i, j, x: x.at[i, j].add(jnp.where(j > 0, x[i, j - 1], 0))), "i32:4x6"),
    "split into rows": (
        lambda x: fori(6, 24, lambda t, x: x.at[t // 6, t % 6].add(x[t // 6 - 1, t % 6]), x),
        "i32:4x6",
    ),
    "triangle": (lambda a: nest((0, 6), lambda i: (0, i + 1), lambda i, j, y: y.at[i].add(a[i, j]), a[0]), "i32:6x6"),
    "triangle in place": (
        lambda x: nest((0, 6), lambda i: (i + 1, 6), lambda i, j, x: x.at[i, j].add(x[i, j - 1]), x),
        "i32:6x6",
    ),
    "count of the caller": (lambda x: jax.jit(lambda n: fori(1, n, running_sum, x))(9), "i32:12"),
    "gradient": (
        jax.grad(
            lambda x: jnp.sin(nest((0, 3), lambda i: (1, 5), lambda i, j, x: x.at[i, j].add(x[i, j - 1]), x)).sum()
        ),
        "f32:3x5",
    ),
}
NEAR_MISSES = {
    "rank in its bucket": (lambda k: lax.scan(lambda y, k: (y.at[k].add(1), y[k]), jnp.zeros(6, int), k), "i32:19"),
    "from another bucket": (lambda k: each(lambda y, k: y.at[k].add(y[k // 2]), jnp.ones(6, int), k), "i32:19"),
    "add, then assign": (lambda k: each(lambda y, k: y.at[k].add(1).at[-k].set(0), jnp.ones(6, int), k), "i32:19"),
    "decaying buckets": (lambda k: each(lambda y, k: y.at[k].set(3 * y[k] + k), jnp.ones(6, int), k), "i32:19"),
    "first writer": (lambda k: each(lambda y, k: y.at[k].set(jnp.where(y[k], y[k], k)), 0 * k[:6], k), "i32:19"),
    "lanes that meet": (lanes_that_meet, "i32:3"),
    "rows that overlap": (
        lambda x: nest((0, 4), lambda i: (1, 9), lambda i, j, x: running_sum(5 * i + j, x), x),
        "i32:20",
    ),
}


def case(function, specs, *more):
    rng = np.random.default_rng(0)
    inputs = [drawn(spec, rng) for spec in specs]
    text = module_of(function, *inputs, *more)
    return text, *rewritten(text, "raise-scan"), inputs


def loops_in(text):
    return op_names(text).count("stablehlo.while")


@pytest.mark.parametrize("name", RUN_TIME)
def test_run_time_counts_and_exits(name):
    function, spec, said = RUN_TIME[name]
    text, after, remarks, [x] = case(function, [spec], np.int32(0))
    assert not loops_in(after), [remark.message for remark in remarks]
    assert said in remarks[0].message
    for n in COUNTS:
        assert_close(interpret(after, x, n), interpret(text, x, n))


@pytest.mark.parametrize("name", WITHOUT_LIMIT)
def test_counts_without_a_limit(name):
    function, said = WITHOUT_LIMIT[name]
    text, after, remarks, [x] = case(function, ["i32:12"], np.int32(0))
    assert loops_in(after) == 1
    assert said in remarks[0].message
    for n in COUNTS:
        assert_close(interpret(after, x, n), interpret(text, x, n))


@pytest.mark.parametrize("name", SCATTERED | NESTS)
def test_raised(name):
    function, *specs = (SCATTERED | NESTS)[name]
    text, after, remarks, inputs = case(function, specs)
    assert not loops_in(after), [remark.message for remark in remarks]
    assert name in NESTS or "a scatter" in remarks[0].message
    assert_close(interpret(after, *inputs), interpret(text, *inputs))


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses_stay(name):
    function, *specs = NEAR_MISSES[name]
    text, after, _, _ = case(function, specs)
    assert op_names(after) == op_names(text)


def test_a_cpu_keeps_a_loop_that_may_stop_early():
    text = module_of(RUN_TIME["capped"][0], np.ones(12, np.float32), np.int32(0))
    after, remarks = rewritten(text, "raise-scan{target=cpu}")
    assert op_names(after) == op_names(text)
    assert "far fewer steps" in remarks[-1].message


def test_a_float_scatter_counts_as_reassociation():
    text = module_of(SCATTERED["segment sum"][0], np.ones(9, np.int32), np.ones((9, 2), np.float32))
    _, [remark] = rewritten(text, "raise-scan{reassociate=false}")
    assert "a scatter may reorder" in remark.message


@pytest.mark.parametrize("order", [np.sort, np.asarray])
def test_few_rows_assigned_in_a_long_array(order):
    def function(k, x):
        return each(lambda y, k, x: y.at[k].set(x), jnp.zeros(20_000, int), k, x)

    k, x = order(np.int32([7, 19_999, 7, 20_000, 3, 19_999, 7])), np.arange(1, 8, dtype=np.int32)
    text = module_of(function, k, x)
    after, _ = rewritten(text, "raise-scan")
    assert not loops_in(after)
    for rows in k, np.arange(7, dtype=np.int32)[::-1]:
        assert_close(run_on_xla(after, rows, x), run_on_xla(text, rows, x))
