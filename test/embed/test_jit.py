"""`shlo_passes.jit` computes what `jax.jit` does, under every transformation, from rewritten modules."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import shlo_passes

PIPELINE = "legalize{illegal=gather,scatter,remainder,while}"
ILLEGAL = ("stablehlo.gather", "stablehlo.scatter", "stablehlo.remainder", "stablehlo.while")
X = jnp.linspace(0.5, 2.0, 9)
BATCH = jnp.stack([X, X * 0.5, X - 1])


def loss(x):
    """A loop, a gather with a repeated row, and a remainder."""
    _, averages = jax.lax.scan(lambda h, term: (0.5 * h + term,) * 2, 0.0, jnp.sin(x))
    return jnp.sum(jax.lax.rem(averages, 4.0)[jnp.array([8, 2, 2, 5])] ** 2)


TRANSFORMS = {
    "alone": (lambda f: f, X),
    "jit": (jax.jit, X),
    "vmap": (jax.vmap, BATCH),
    "vmap of columns": (lambda f: jax.vmap(f, in_axes=1), BATCH.T),
    "grad": (jax.grad, X),
    "value_and_grad": (jax.value_and_grad, X),
    "vmap of grad": (lambda f: jax.vmap(jax.grad(f)), BATCH),
    "grad of vmap": (lambda f: jax.grad(lambda x: jax.vmap(f)(x).sum()), BATCH),
    "forward mode": (lambda f: lambda x: jax.jvp(f, (x,), (x,)), X),
    "second gradient": (lambda f: jax.grad(lambda x: jax.grad(f)(x).sum()), X),
    "hessian": (jax.hessian, X),
}


def assert_close(actual, expected):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for got, want in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert got.dtype == want.dtype
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transformations_run_rewritten_modules(name):
    transform, argument = TRANSFORMS[name]
    ours = transform(shlo_passes.jit(loss, PIPELINE))
    assert_close(ours(argument), transform(loss)(argument))
    assert "stablehlo.while" in jax.jit(transform(loss)).lower(argument).as_text()
    text = jax.jit(ours).lower(argument).as_text()
    assert [op for op in ILLEGAL if op in text] == []


def test_pytrees_keywords_and_integers():
    def lookup(parameters, *, rows, unused):
        return {"rows": parameters["table"][rows] * parameters["scale"], "next": (rows + 1, None)}

    ours, parameters = shlo_passes.jit(lookup, PIPELINE), {"table": BATCH, "scale": 2.0}
    keywords = {"rows": jnp.array([2, 0, 2]), "unused": X}
    assert_close(ours(parameters, **keywords), lookup(parameters, **keywords))
    gradients = [jax.grad(lambda p, f=f: f(p, **keywords)["rows"].sum())(parameters) for f in (ours, lookup)]
    assert_close(*gradients)


def test_a_shape_is_traced_once():
    shapes = []

    def double(x):
        shapes.append(x.shape)
        return x * 2

    ours = shlo_passes.jit(double, PIPELINE)
    for x in (X, X + 1, X[:3], X):
        assert_close(ours(x), x * 2)
    assert shapes == [(9,), (3,)]


def test_closed_over_tracers():
    def scaled(scale, wrap):
        return wrap(lambda x: loss(x * scale))(X)

    for transform in (jax.jit, jax.grad):
        ours = transform(lambda scale: scaled(scale, lambda f: shlo_passes.jit(f, PIPELINE)))
        assert_close(ours(0.5), transform(lambda scale: scaled(scale, jax.jit))(0.5))


def test_a_custom_gradient_is_kept():
    @jax.custom_vjp
    def clipped(x):
        return x

    clipped.defvjp(lambda x: (x, None), lambda _, cotangent: (jnp.clip(cotangent, -1, 1),))
    ours = shlo_passes.jit(lambda x: jnp.sum(clipped(x) * 5), PIPELINE)
    assert_close(jax.grad(ours)(X), jnp.ones_like(X))


def test_random_keys():
    def noise(key):
        return jax.random.uniform(key, [4])

    assert_close(shlo_passes.jit(noise, "decompose-fmod")(jax.random.key(1)), noise(jax.random.key(1)))


def test_errors():
    with pytest.raises(shlo_passes.UsageError, match="did you mean 'raise-scan'"):
        shlo_passes.jit(loss, "rise-scan")
    with pytest.raises(shlo_passes.UsageError, match="effects"):
        shlo_passes.jit(lambda x: jax.debug.print("{}", x), PIPELINE)(X)
    with pytest.raises(shlo_passes.PassError, match=r"stablehlo\.while"):
        shlo_passes.jit(lambda x: jax.lax.while_loop(lambda h: h < 9, jnp.exp, x), PIPELINE)(1.0)
