"""The loops of `scans.py --kinds`: each as people write it, and as they derive it by hand where they do."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.nn import logsumexp

STATES = 4
MOVES = np.random.default_rng(0).dirichlet(np.ones(STATES), STATES).astype(np.float32)


def states(step, start, xs, **options):
    return lax.scan(lambda h, x: (step(h, x),) * 2, start, xs, **options)[1]


def capped_count(x, n):
    return lax.fori_loop(0, jnp.minimum(n, len(x)), lambda i, h: 0.9 * h + x[i], 0.0)


def early_exit(x):
    def goes_on(carry):
        return (carry[0] < len(x)) & (carry[1] < len(x) / 4)

    return lax.while_loop(goes_on, lambda c: (c[0] + 1, c[1] + x[c[0]]), (0, 0.0))[1]


def forward(x):
    return states(lambda h, x: logsumexp(h[:, None] + np.log(MOVES), 0) + x, jnp.zeros(STATES), x)


def forward_by_hand(x):
    steps = np.log(MOVES) + x[:, None, :]
    return logsumexp(lax.associative_scan(lambda p, q: logsumexp(p[..., None] + q[:, None], 2), steps), 1)


def normalized_filter(x):
    return states(lambda h, x: (y := h @ MOVES * x) / y.sum(), jnp.ones(STATES), x)


def kalman(z, r):
    def step(carry, x):
        mean, p = 0.9 * carry[0], 0.81 * carry[1] + 0.1
        gain = p / (p + x[1])
        return mean + gain * (x[0] - mean), (1 - gain) * p

    return states(step, (0.0, 0.0), (z, r))[0]


def kalman_by_hand(z, r):
    """The filtering elements of Särkkä and García-Fernández, for one dimension."""

    def combine(first, second):
        (a, b, c, eta, j), (a2, b2, c2, eta2, j2) = first, second
        m = 1 / (1 + c * j2)
        return (
            a2 * m * a,
            a2 * m * (b + c * eta2) + b2,
            a2 * m * c * a2 + c2,
            a * m * (eta2 - j2 * b) + eta,
            a * m * j2 * a + j,
        )

    gain = 0.1 / (s := 0.1 + r)
    return lax.associative_scan(combine, ((1 - gain) * 0.9, gain * z, (1 - gain) * 0.1, 0.9 * z / s, 0.81 / s))[1]


def backtracking(pointers):
    return states(lambda h, row: row[h], 0, pointers, reverse=True)


def backtracking_by_hand(pointers):
    return lax.associative_scan(lambda p, q: jnp.take_along_axis(q, p, 1), pointers, reverse=True)[:, 0]


def segment_sum(ids, x):
    return lax.scan(lambda total, t: (total.at[t[0]].add(t[1]), None), jnp.zeros((256, 16)), (ids, x))[0]


def flat_nest(x):
    def row(i, x):
        return lax.fori_loop(1, width, lambda j, x: x.at[i * width + j].add(x[i * width + j - 1]), x)

    width = int(len(x) ** 0.5)
    return lax.fori_loop(0, width, row, x)


def gated(a, x):
    return states(lambda h, pair: pair[0] * h + pair[1], jnp.zeros_like(x[0]), (a, x))


def gated_by_hand(a, x):
    return lax.associative_scan(lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), (a, x))[1]


SYMBOLIC = {"symbolic length": "n, _", "symbolic batch": "_, b"}
"""The kinds that are exported with symbolic shapes, and those shapes."""


def kinds(length):
    """For each name: the loop, the form by hand or None, and the inputs."""
    rng = np.random.default_rng(0)
    x, r, rows = (
        rng.random(length, np.float32),
        rng.random(length, np.float32),
        rng.random((length, STATES), np.float32),
    )
    ids, wide = rng.integers(0, 256, length, np.int32), rng.random((length, 16), np.float32)
    return {
        "capped count": (capped_count, None, [x, np.int32(length // 2)]),
        "early exit": (early_exit, None, [x]),
        "early exit under vmap": (jax.vmap(early_exit, 1), None, [rows]),
        "symbolic length": (gated, None, [rows, rows[::-1]]),  # `associative_scan` refuses one.
        "symbolic batch": (gated, gated_by_hand, [rows, rows[::-1]]),
        "running logaddexp": (
            lambda x: states(jnp.logaddexp, -jnp.inf, x),
            lambda x: lax.associative_scan(jnp.logaddexp, x),
            [x],
        ),
        "HMM forward": (forward, forward_by_hand, [rows]),
        "normalized filter": (normalized_filter, None, [rows]),
        "Kalman filter": (kalman, kalman_by_hand, [x, r]),
        "peak envelope": (lambda x: states(lambda h, x: jnp.maximum(0.99 * h, abs(x)), 0.0, x), None, [x]),
        "Schmitt trigger": (lambda x: states(lambda h, x: jnp.where(h, x > 0.3, x > 0.7), False, x), None, [x]),
        "backtracking": (backtracking, backtracking_by_hand, [rng.integers(0, 8, (length, 8), np.int32)]),
        "segment sum": (segment_sum, lambda ids, x: jnp.zeros((256, 16)).at[ids].add(x), [ids, wide]),
        "last writer": (
            lambda ids, x: lax.scan(lambda y, t: (y.at[t[0]].set(t[1]), None), x[:256], (ids, x))[0],
            None,
            [ids, x],
        ),
        "flat nest": (flat_nest, None, [x]),
    }
