"""Whatever a target lacks, the output is legal and equal, or the error says why."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from expand_support import BIT_TRICKS, EXPANDABLE, check, draw, legalized

from shlo_passes import PassError

ESSENTIAL = [
    "select",
    "compare",
    "concatenate",
    "slice",
    "multiply",
    "divide",
    "convert",
    "broadcast_in_dim",
    "subtract",
]


def program(x, n):
    pooled = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2), (1, 2), "SAME")
    return jnp.sort(n), jnp.cumsum(n, 1), pooled, jnp.argmax(x, 1), n ^ n >> 2, jnp.round(x)[::-1]


def test_drawn_targets():
    rng, outcomes = np.random.default_rng(0), set()
    inputs = draw(rng, [2, 3], "f32"), draw(rng, [2, 3], "i32")
    text = jax.jit(program).lower(*inputs).as_text()
    for _ in range(12):
        illegal = [name for name in [*BIT_TRICKS, *EXPANDABLE, "call", "round_nearest_even"] if rng.random() < 0.5]
        illegal += [name for name in ESSENTIAL if rng.random() < 0.1]
        try:
            check(text, illegal, *inputs)
            outcomes.add("legal")
        except PassError as error:
            assert set(illegal) & set(ESSENTIAL)
            assert all(" is illegal" in line for line in str(error).splitlines() if "cannot legalize" in line)
            outcomes.add("refused")
    assert outcomes == {"legal", "refused"}


def test_the_error_names_the_op_that_an_expansion_needs():
    text = jax.jit(jnp.sort).lower(np.zeros(4, np.int32)).as_text()
    with pytest.raises(PassError, match="a bitonic network of 3 stages: it emits select, which is illegal"):
        legalized(text, ["sort", "select"])


def test_a_mask_stays_cheap_when_its_type_is_widened():
    x = np.arange(256, dtype=np.uint8)
    output = legalized(jax.jit(lambda x: x & 15).lower(x).as_text(), ["ui8", *BIT_TRICKS])
    assert "stablehlo.divide" in output
    assert "stablehlo.reduce" not in output
