"""`shlo_passes.jit` computes what `jax.jit` does, under every transformation, from rewritten modules."""

import functools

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
    "grad of checkpoint": (lambda f: jax.grad(jax.checkpoint(f)), X),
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


def test_the_second_derivative_of_a_custom_gradient():
    @jax.custom_vjp
    def steepened(x):
        return x

    steepened.defvjp(lambda x: (x, None), lambda _, cotangent: (3 * cotangent,))
    ours = shlo_passes.jit(lambda x: steepened(x) * x, PIPELINE)
    assert jax.grad(jax.grad(lambda x: ours(x) ** 2))(1.5) == 54


def sums(x):
    return jax.lax.scan(lambda total, term: (total + term,) * 2, 0.0, x)[1]


def test_static_and_donated_arguments():
    @shlo_passes.jit(pipeline=PIPELINE, static_argnames="count", donate_argnums=0)
    def head(x, count):
        return x.at[:count].set(sums(x[:count]))

    for arguments, keywords in [((3,), {}), ((), {"count": 3})]:
        donated = jnp.ones(4)
        assert head(donated, *arguments, **keywords).tolist() == [1, 2, 3, 1]
        assert donated.is_deleted()
    assert "stablehlo.while" not in head.lower(X, 5).as_text()


def test_as_a_decorator_of_functions_and_methods():
    class Model:
        @functools.partial(shlo_passes.jit, pipeline="raise-scan", static_argnums=0)
        def method(self, x):
            return sums(x)

    for ours in (shlo_passes.jit(sums), shlo_passes.jit("raise-scan")(functools.partial(sums)), Model().method):
        assert_close(ours(X), X.cumsum())


def test_the_default_pipeline_suits_the_platform_and_is_reported():
    wide = jax.ShapeDtypeStruct((32, 4096), jnp.float32)
    for platform, is_raised in [("cpu", False), ("cuda", True)]:
        ours = shlo_passes.jit(lambda x: jax.lax.scan(lambda h, term: (0.5 * h + term,) * 2, x[0], x)[1])
        exported = jax.export.export(ours, platforms=[platform])(wide)
        assert ("stablehlo.while" not in exported.mlir_module()) == is_raised
        remark = (ours.report.rewritten if is_raised else ours.report.declined)[0]
        assert (remark.op, remark.position.file) == ("stablehlo.while", __file__)


def test_an_export_for_several_platforms_and_any_batch_size():
    batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 9"), jnp.float32)
    ours = shlo_passes.jit(lambda x: jax.lax.rem(x, 0.75), PIPELINE)
    exported = jax.export.export(ours, platforms=["cuda", "cpu"])(batch)
    assert "stablehlo.remainder" not in exported.mlir_module()
    assert_close(exported.call(BATCH), jax.lax.rem(BATCH, 0.75))


def test_collectives_and_shardings():
    ours = shlo_passes.jit(lambda x: jax.lax.psum(sums(x), "rows"), PIPELINE)
    expected = BATCH.cumsum(1).sum(0)
    assert_close(jax.vmap(ours, axis_name="rows")(BATCH)[0], expected)
    mesh = jax.sharding.Mesh(jax.devices()[:1], "rows")
    split = functools.partial(jax.shard_map, mesh=mesh, in_specs=jax.P("rows"), out_specs=jax.P(), check_vma=False)
    rows = jax.NamedSharding(mesh, jax.P("rows"))
    for sharded in (
        jax.jit(split(ours)),
        shlo_passes.jit(split(sums), PIPELINE, in_shardings=rows, out_shardings=rows),
    ):
        assert_close(sharded(X), X.cumsum())
        assert "stablehlo.while" not in sharded.lower(X).as_text()
    assert sharded(X).sharding == rows


def test_effects_happen_once_and_in_order(capsys):
    def noisy(x):
        jax.debug.print("first {}", x[0], ordered=True)
        jax.debug.print("second", ordered=True)
        return sums(x).sum()

    assert_close(jax.grad(shlo_passes.jit(noisy, PIPELINE))(X), jnp.arange(9.0, 0, -1))
    jax.effects_barrier()
    assert capsys.readouterr().out == "first 0.5\nsecond\n"


def test_callbacks_and_custom_calls():
    def pivots(x):
        doubled = jax.pure_callback(lambda x: 2 * x, jax.ShapeDtypeStruct(x.shape, x.dtype), x)
        return jax.scipy.linalg.qr(doubled.reshape(3, 3) ** 3, pivoting=True)

    assert_close(shlo_passes.jit(pivots, "raise-scan")(X), jax.jit(pivots)(X))


def test_a_helper_that_is_shared_with_the_caller_is_rewritten_only_inside():
    helper = jax.jit(sums)
    both = jax.jit(lambda x: helper(shlo_passes.jit(helper, PIPELINE)(helper(x))))
    assert_close(both(X), X.cumsum().cumsum().cumsum())
    assert both.lower(X).as_text().count("stablehlo.while") == 1


def test_random_keys():
    def noise(key):
        return jax.random.uniform(key, [4])

    assert_close(shlo_passes.jit(noise, "decompose-fmod")(jax.random.key(1)), noise(jax.random.key(1)))


def test_errors():
    with pytest.raises(shlo_passes.UsageError, match="did you mean 'raise-scan'"):
        shlo_passes.jit(loss, "rise-scan")
    with pytest.raises(shlo_passes.UsageError, match="takes a function"):
        shlo_passes.jit(X)
    with pytest.raises(shlo_passes.PassError, match=r"stablehlo\.while"):
        shlo_passes.jit(lambda x: jax.lax.while_loop(lambda h: h < 9, jnp.exp, x), PIPELINE)(1.0)
