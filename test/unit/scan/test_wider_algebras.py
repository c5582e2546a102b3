"""Steps in log space, up to scale, under scaled clamps and of few states, in the spellings that people use."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.nn import log_sigmoid, logsumexp, softplus
from scan_support import assert_close, assert_raises_and_agrees, drawn, module_of

from support import interpret, op_names, rewritten, run_on_xla, tool

MOVES = np.array([[0.5, 0.3, 0.2], [0.1, 0.6, 0.3], [0.3, 0, 0.7]], np.float32)
with np.errstate(divide="ignore"):
    LOG_MOVES = np.log(MOVES)
LEXER = np.array([[1, 0, 2], [1, 3, 0], [4, 2, 2], [0, 4, 1], [4, 4, 0]], np.int32)


def states(step, start, **options):
    return lambda *xs: lax.scan(lambda h, x: (step(h, *x),) * 2, start, xs, **options)[1]


def last(step, start):
    return lambda *xs: lax.scan(lambda h, x: (step(h, *x), None), start, xs)[0]


def forward(h, x):
    return logsumexp(h[:, None] + LOG_MOVES, 0) + x


def forward_by_dot(h, x):
    top = h.max(-1, keepdims=True)
    return jnp.log(jnp.exp(h - top) @ MOVES) + top + x


def alignment(h, x):
    return jnp.logaddexp(h, jnp.pad(h[:-1], (1, 0), constant_values=-jnp.inf)) + x


def shifted_by_hand(h, x):
    top = jnp.maximum(h, x)
    return top + jnp.log(jnp.exp(h - top) + jnp.exp(x - top))


def normalized(x, norm=lambda x: x.sum(-1, keepdims=True)):
    return x / norm(x)


def filtered(h, x):
    return normalized(h @ MOVES * jnp.exp(x))


def kalman(update):
    def step(carry, z):
        mean, p = 0.9 * carry[0], 0.81 * carry[1] + 0.1
        gain = p / (p + (r := 1.5 + z))
        return mean + gain * (z - mean), update(p, gain, r)

    return step


def pivot(h, a, b):
    return a / (3 + b - a * h)


def clipped(y, low, high):
    return jnp.where(y < low, low, jnp.where(y > high, high, y))


def position(h, x):
    return jnp.where((h == 0) & (x > 0), 1.0, jnp.where((h > 0) & (x < -0.5), 0.0, h))


def debounced(carry, x):
    level, count = carry
    count = jnp.where(x == level, 0, count + 1)
    return level ^ (count == 3), jnp.where(count == 3, 0, count)


def pick(rows, h):
    return jnp.take_along_axis(rows, h[:, None], 1)[:, 0]


ONES, NONE = np.ones(3, np.float32), np.float32(-np.inf)
RAISED = {
    "log semiring": {
        "running": (states(jnp.logaddexp, NONE), "f32:19"),
        "total": (last(jnp.logaddexp, NONE), "f32:19"),
        "gru": (states(lambda h, z, x: jnp.logaddexp(log_sigmoid(z) + h, x), ONES), "f32:19x3", "f32:19x3"),
        "softplus": (states(lambda h, x: softplus(h + x), 0.0), "f32:19"),
        "naive": (states(lambda h, x: jnp.log(0.5 * jnp.exp(h) + jnp.exp(x)), 0.0), "f32:19"),
        "forward": (states(forward, np.float32([0, NONE, NONE])), "f32:11x3"),
        "by a dot": (states(forward_by_dot, np.zeros((2, 3), np.float32)), "f32:11x2x3"),
        "masked": (last(lambda h, m, x: jnp.where(m, h, forward(h, x)), ONES), "b:11", "f32:11x3"),
        "times a mask": (last(lambda h, m, x: m * forward(h, x) + (1.0 - m) * h, ONES), "b:11", "f32:11x3"),
        "with weights": (states(lambda h, x: logsumexp(h[:, None], 0, b=MOVES) + x, ONES), "f32:11x3"),
        "by hand": (states(shifted_by_hand, 0.0), "f32:9"),
        "least less most": (
            states(lambda h, x: (m := jnp.maximum(h, x)) + jnp.log1p(jnp.exp(jnp.minimum(h, x) - m)), 0.0),
            "f32:9",
        ),
        "plus a softplus": (states(lambda h, x: h + softplus(x - h), 0.0), "f32:9"),
        "alignment": (states(alignment, np.float32([0, NONE, NONE, NONE])), "f32:11x4"),
    },
    "up to a shift": {
        "log filter": (states(lambda h, x: jax.nn.log_softmax(forward(h, x)), ONES), "f32:11x3"),
        "padded": (last(lambda h, m, x: jnp.where(m, jax.nn.log_softmax(forward(h, x)), h), ONES), "b:9", "f32:9x3"),
        "last log filter": (last(lambda h, x: (y := forward(h, x)) - logsumexp(y), ONES), "f32:11x3"),
    },
    "up to scale": {
        "filter": (states(filtered, np.ones((2, 3), np.float32)), "f32:19x2x3"),
        "padded": (
            states(lambda h, m, x: jnp.where(m[:, None], h, filtered(h, x)), np.ones((2, 3), np.float32)),
            "b:9x2",
            "f32:9x2x3",
        ),
        "predicted": (last(lambda h, x: normalized(h * jnp.exp(x)) @ MOVES, ONES), "f32:19x3"),
        "by its maximum": (states(lambda h, x: normalized(h * x, jnp.max), ONES), "f32:19x3"),
        "power iteration": (states(lambda h, a: normalized(a @ h, jnp.linalg.norm), ONES), "f32:11x3x3"),
    },
    "Möbius": {
        "pivots": (states(pivot, ONES), "f32:19x3", "f32:19x3"),
        "continued fraction": (last(lambda h, x: 3 + x + 1 / h, jnp.inf), "f32:19"),
        "through a pole": (states(lambda h, x: jnp.where(x > 0, 0, 2 + x + 1 / h), 0.0), "f32:19"),
        "kalman": (states(kalman(lambda p, k, r: (1 - k) * p), (0.0, 1.0)), "f32:19"),
        "joseph form": (states(kalman(lambda p, k, r: (1 - k) ** 2 * p + k * k * r), (0.0, 1.0)), "f32:19"),
        "with gaps": (states(kalman(lambda p, k, r: p - jnp.where(r > 1, k, 0) * p), (0.0, 1.0)), "f32:19"),
        "times a mask": (states(kalman(lambda p, k, r: (1 - k * (r > 1)) * p), (0.0, 1.0)), "f32:19"),
        "1x1 matrices": (
            states(lambda p, c: p + 0.1 - p @ c.T / (c @ p @ c.T + 1) @ c @ p, ONES[:1, None]),
            "f32:9x1x1",
        ),
        "infinite variance": (states(lambda p, x: 0.1 + p - p * p / (p + jnp.where(x > 0, jnp.inf, 1)), 1.0), "f32:19"),
        "with resets": (states(lambda h, m, x: jnp.where(m, x, pivot(h, x, x)), np.nan), "b:19", "f32:19"),
    },
    "scaled clamp": {
        "envelope": (states(lambda h, x: jnp.maximum(0.9 * h, abs(x)), 0.0), "f32:41"),
        "by a select": (states(lambda h, x: jnp.where(x < h / 2, x, h / 2), 1.0), "f32:19"),
        "forgets a NaN": (states(lambda h, x: jnp.where(h / 2 > (y := jnp.log(x)), h / 2, y), np.nan), "f32:19"),
        "by two selects": (states(lambda h, x: clipped(h / 2 + x, -0.5, 0.5), 0.0), "f32:19"),
        "without a factor": (states(lambda h, x: jnp.where(h + x > 0.5 * x, h + x, 0.5 * x), 0.0), "f32:19"),
        "reservoir": (states(lambda h, x: jnp.clip(0.95 * h + x, 0, 2), ONES), "f32:41x3"),
        "scaled last": (last(lambda h, x: 0.5 * jnp.maximum(h, x) - x, 0.0), "f32:19"),
        "any sign": (states(lambda h, a, x: jnp.maximum(jnp.round(a) * h, x), 0.0), "f32:19", "f32:19"),
        "gated": (states(lambda h, a, x: jnp.clip(h + a * (x - h), -0.5, 0.5), 0.0), "f32:19", "f32:19"),
        "with resets": (states(lambda h, m, x: jnp.where(m, x, jnp.minimum(x - h / 2, 0)), 0.0), "b:19", "f32:19"),
    },
    "affine": {
        "complex and real": (states(lambda h, a, x: x - (0.5j * h * a + x) / (2 + a), 0j), "f32:9", "f32:9"),
    },
    "automaton": {
        "schmitt trigger": (states(lambda h, x: jnp.where(h, x > -0.5, x > 0.5), False), "f32:41"),
        "float levels": (states(lambda h, x: jnp.where(h > x, -0.5, 0.5), ONES), "f32:19x3"),
        "backtracking": (states(lambda h, row: row[h], 2, reverse=True), "i32:19x6"),
        "position": (states(position, np.float32([0, 1, 0.5])), "f32:19x3"),
        "padded paths": (
            states(lambda h, m, rows: jnp.where(m, h, pick(rows, h)), np.arange(2)),
            "b:19x2",
            "i32:19x2x6",
        ),
        "one-hot": (states(lambda h, row: jax.nn.one_hot(h, 6, dtype=int) @ row, 2), "i32:19x6"),
        "many paths": (states(lambda h, rows: pick(rows, h), np.arange(2)), "i32:19x2x6"),
        "vmap": (jax.vmap(states(lambda h, row: row[h], 2)), "i32:2x19x6"),
        "lexer": (last(lambda h, c: jnp.asarray(LEXER)[h, c], 0), "i32:41"),
        "debounce": (states(debounced, (False, 0)), "b:41"),
        "a few bools": (states(lambda h, x: jnp.roll(h, 1) ^ (h & h[::-1]) ^ x, np.ones(3, bool)), "b:19x3"),
        "in place": (lambda x: lax.fori_loop(2, 19, lambda i, x: x.at[i].set(x[i] * (x[i - 2] > 0)), x), "i32:19"),
    },
}
NEAR_MISSES = {
    "another shift": (states(lambda h, x: jnp.log(jnp.exp(h - h.max()) @ MOVES) + h.min() + x, ONES), "f32:9x3"),
    "shifted along the sum": (states(lambda h, x: jnp.log(jnp.exp(h - h[::-1]) @ MOVES) + h[::-1], ONES), "f32:9x3"),
    "tempered": (states(lambda h, x: jnp.logaddexp(0.9 * h, x), 0.0), "f32:9"),
    "weights of any sign": (states(lambda h, x: jnp.log(jnp.exp(h) * x + 9), 0.0), "f32:9"),
    "with an epsilon": (states(lambda h, x: normalized(h @ MOVES, lambda y: y.sum() + 1e-3), ONES), "f32:9x3"),
    "with an offset": (states(lambda h, x: normalized(h @ MOVES + x), ONES), "f32:9x3"),
    "held in part": (states(lambda h, x: jnp.where(x > 0, h, filtered(h, x)), ONES), "f32:9x3"),
    "blended by any weight": (last(lambda h, m, x: m * forward(h, x) + (1 - m) * h, ONES), "f32:9", "f32:9x3"),
    "two masks": (last(lambda h, m, n, x: m * forward(h, x) + ~n * h, ONES), "b:9", "b:9", "f32:9x3"),
    "crossed ends": (states(lambda h, x: clipped(h / 2 + x, 0.5, -0.5), 0.0), "f32:9"),
    "levels that vary": (states(lambda h, x: jnp.where((h > 0) & (h < x), x, h), 0.0), "f32:9"),
    "held at an input's address": (states(lambda h, m, row: jnp.where(m, h, row[h + row[0]]), 0), "b:9", "i32:9x5"),
    "only selects": (states(lambda h, m, x: jnp.where(m, h, jnp.where(x > h, x, h)), -0.0), "b:9", "f32:9"),
    "newton": (states(lambda h, x: (h + x / h) / 2, 1.0), "f32:9"),
    "leaky relu": (states(lambda h, x: jnp.maximum(h + x, 0.1 * h), 0.0), "f32:9"),
    "clamped and not": (states(lambda h, x: jnp.maximum(0.5 * h, x) - h, 0.0), "f32:9"),
    "many states": (states(lambda h, row: row[h], 0), "i32:9x65"),
    "index and value": (states(lambda h, row: row[h] + h, 0), "i32:9x5"),
}
# Loops on which a careless scan overflows, underflows or cancels.
STRESSED = {
    "laplacian": (states(lambda h, b: -1 / (b + h), 0.0), np.full(1000, 2, np.float32)),
    "slow release": (states(lambda h, x: jnp.maximum(0.9999 * h, x), 1.0), np.zeros(9000, np.float32)),
    "latch": (states(lambda h, a: jnp.clip(a * h - 1, 0, 2), 1.5), np.full(64, 1e9, np.float32)),
    "ruled out": (
        lambda x: states(lambda h, x: normalized(h * x), jnp.array([0, 0.5, 0.5], x.dtype))(x),
        np.tile(np.float32([1, 1e-20, 1.01e-20]), (40, 1)),
    ),
}


def case(function, specs):
    rng = np.random.default_rng(0)
    inputs = [drawn(spec, rng) for spec in specs]
    return module_of(function, *inputs), inputs


@pytest.mark.parametrize(("algebra", "name"), [(algebra, name) for algebra in RAISED for name in RAISED[algebra]])
def test_raised(algebra, name):
    function, *specs = RAISED[algebra][name]
    text, inputs = case(function, specs)
    after, [remark] = rewritten(text, "raise-scan")
    assert algebra in remark.message
    assert_close(interpret(after, *inputs), interpret(text, *inputs))


@pytest.mark.parametrize("factor", [None, 0.95, -0.5, 1.5])
@pytest.mark.parametrize("options", ["", "f64=false"])
def test_a_clamp_takes_infinities_of_both_signs(factor, options):
    function = states(lambda h, x: jnp.clip((h if factor is None else factor * h) + x, -1, 2), 0.0)
    text, [x] = case(function, ["f32:41"])
    x[[2, 3, 20]], x[[4, 9, 30]] = np.inf, -np.inf
    assert_raises_and_agrees(text, [x], options)


@pytest.mark.parametrize("scan", [states, last])
def test_upper_levels_are_shuffled(scan):
    text, inputs = case(scan(lambda h, row: row[h], 2), ["i32:700x3"])
    after, _ = rewritten(text, "raise-scan")
    assert "tensor<32xi1>" in after
    assert_close(interpret(after, *inputs), interpret(text, *inputs))


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses_stay(name):
    function, *specs = NEAR_MISSES[name]
    text, _ = case(function, specs)
    assert op_names(rewritten(text, "raise-scan")[0]) == op_names(text)


@pytest.mark.slow
@pytest.mark.parametrize("name", STRESSED)
def test_as_accurate_as_the_loop(name):
    function, x = STRESSED[name]
    text = module_of(function, x)
    after, _ = rewritten(text, "raise-scan")
    assert "stablehlo.while" not in op_names(after)
    with jax.enable_x64():
        want = np.asarray(jax.jit(function)(x.astype(np.float64)))
    loop, ours = (abs(run_on_xla(module, x)[0] - want).max() / abs(want).max() for module in (text, after))
    assert ours <= 4 * loop + 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("name", ["by two selects", "without a factor"])
def test_verify_accepts_a_clamp_by_selects(name):
    function, *specs = RAISED["scaled clamp"][name]
    run = tool("--raise-scan", "--verify", stdin=case(function, specs)[0])
    assert run.status == 0 and "agrees" in run.stderr, run.stderr
