"""Programs with a dynamic first dimension, of which one model must be right at every size on a real back end."""

import functools
from contextlib import ExitStack

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from litert_support import floats

from shlo_passes import PassError, rewrite
from shlo_passes.backends.isolated import Isolated
from shlo_passes.backends.lookup import back_end_named

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

_TABLE = floats(5, 3).astype(np.float16)
_KERNEL = floats(2, 3, 2)


def in_half_precision(x):
    """The barrier keeps a converter from folding the conversion of the table."""
    rows = (x[:, 0] > 0).astype(np.int32)
    table = lax.optimization_barrier(jnp.asarray(_TABLE)).astype(np.float32)
    return jnp.take(table, rows, 0, mode="clip")


def switched(x):
    branches = [lambda y: y + 1, lambda y: y * y, jnp.tanh]
    return [lax.switch((x.sum() > 1e9) + number, branches, x) for number in range(2)]


def marked_twice(x):
    at, mark = (x[0, 0] > 9).astype(np.int32), np.ones(1, np.float32)
    starts = jnp.zeros(x.shape[0]), lax.iota(np.float32, x.shape[0])
    return [lax.dynamic_update_slice(y, mark, [at]) + lax.dynamic_update_slice(y, 2 * mark, [at + 1]) for y in starts]


def halved_until_small(x):
    def step(carry):
        return carry[0] / 2, carry[0] > 1, carry[2] + 1

    return lax.while_loop(lambda carry: carry[1].any() & (carry[2] < 9), step, (x, x > 0, 0))[0]


def from_two_constants(x):
    starts = jnp.full_like(x, 2), jnp.full_like(x, 3)
    return lax.fori_loop(0, x.shape[0], lambda i, pair: (pair[0] + jnp.sin(pair[1]), pair[1] + i), starts)


def summed_after_a_search(x):
    ranks = jnp.searchsorted(jnp.arange(0, 8, 2), jnp.stack([x, -x], -1).argmin(-1).reshape(-1, 2, 1, 3))
    return jnp.moveaxis(ranks, -1, 1), jnp.cumsum(ranks, -1)


def bytes_of_each_step(x):
    columns = (abs(x) * 9).astype(np.uint8).T
    return lax.scan(lambda total, column: (total + column,) * 2, columns[0], columns)[1].astype(np.int32)


@jax.grad
def pooling_gradient(x):
    return (lax.reduce_window(x, -np.inf, lax.max, (1, 3), (1, 2), "SAME") ** 2).sum()


PROGRAMS = {
    "litert": {
        "sorted rows": lambda x: (jnp.sort(x), jnp.argsort(x), jnp.sort(x)[:, -1]),
        "functions that the bindings expand": lambda x: (jnp.sinh(x), jnp.arcsinh(x), jnp.arccos(x / 9)),
        "a choice among conditions": lambda x: jnp.select([x > 1, x > 0], [x, -x], 7),
        "a product of two vectors": lambda x: x[:, 0] @ x[:, 1],
        "a column in half precision": lambda x: x[:, 0].astype(np.float16)[:, None],
        "a table in half precision": in_half_precision,
        "the gradient of a pool": pooling_gradient,
    },
    "iree": {
        "a loop from two constants": from_two_constants,
        "a running sum after a search": summed_after_a_search,
        "the greatest of long rows": lambda x: lax.top_k(jnp.tile(x, 20), 3),
        "a scan of bytes": bytes_of_each_step,
        "the gradient of a pool": pooling_gradient,
        "branches that end alike": switched,
        "two updates of a generated tensor": marked_twice,
        "differences of neighbours": jnp.unwrap,
        "positions from a mask": lambda x: jnp.cumsum((x[:, 0] > 0).astype(np.int32)),
        "the gradient of a quantile": jax.grad(lambda x: jnp.quantile(x[:, 0], 0.3)),
        "a flag that only the condition reads": halved_until_small,
        "a convolution that crops": lambda x: lax.conv_general_dilated(x.reshape(-1, 3, 2), _KERNEL, [1], [(1, -1)]),
        "a column of bytes": lambda x: (x * 9).astype(np.int8)[:, 5::2],
    },
    "coreml": {"a column as a vector": lambda x: x.sum(1, keepdims=True).ravel()},
}


@pytest.fixture(scope="module")
def started():
    with ExitStack() as stack:
        yield functools.cache(lambda name: stack.enter_context(Isolated(back_end_named(name))))


def legalized(name, function):
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 6", constraints=["n >= 2"]), np.float32)
    return rewrite(jax.export.export(jax.jit(function))(rows).mlir_module(), f"legalize{{backend={name}}}")


@pytest.mark.parametrize(("name", "title"), [(name, title) for name in PROGRAMS for title in PROGRAMS[name]])
def test_one_model_gives_the_numbers_of_xla_at_each_size(started, name, title):
    function, back_end = PROGRAMS[name][title], started(name)
    model = back_end.convert(legalized(name, function))
    for length in 2, 70:
        x = 2 * floats(length, 6)
        for result, wanted in zip(back_end.run(model, [x]), jax.tree.leaves(jax.jit(function)(x)), strict=True):
            assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
            np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "function", "reason"),
    [
        ("litert", lambda x: jnp.sort(x, 0), "the length along which it sorts is dynamic"),
        ("coreml", lambda x: jnp.cumprod(x, 1), "cannot legalize stablehlo.reduce_window"),
    ],
)
def test_what_a_back_end_cannot_do_is_an_error(name, function, reason):
    with pytest.raises(PassError, match=reason):
        legalized(name, function)
