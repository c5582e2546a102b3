"""JAX's programs on small and unsigned integers go through the profiles, which limit ops and types at once."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from retype_support import assert_legalizes, draw


def program(x, y):
    arithmetic = x * y - x, x // (y | 1), x % (y | 1), jnp.where(x > y, x, y), x & 15, x ^ y, x >> 3
    folds = x.max(1), x.argmax(1), jnp.cumsum(x, 1, dtype=x.dtype), x @ y.T
    moves = jnp.sort(x, 1), jnp.pad(x, 1), x.at[jnp.array([0, 2])].max(y[:2])
    return arithmetic, folds, moves, jax.lax.scan(lambda state, row: (state * row + 1, state), x[0], y)


@pytest.mark.parametrize("backend", ["coreml", "litert"])
@pytest.mark.parametrize("dtype", ["i8", "ui16", "ui32"])
def test_results_stay_the_same(backend, dtype):
    rng = np.random.default_rng(0)
    x, y = draw(rng, (4, 5), dtype), draw(rng, (4, 5), dtype)
    assert_legalizes(jax.jit(program).lower(x, y).as_text(), f"backend={backend}", x, y)
