"""Indexing as JAX emits it, with helper calls, index arithmetic and gradients."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from support import assert_same_bits, op_names, rewritten, run_on_xla, tool

X = np.arange(6 * 8 * 5, dtype=np.float32).reshape(6, 8, 5) - 100
I = np.array([5, -1, 0, 99, 5, -7], np.int32)  # noqa: E741
INDEXING = {f"stablehlo.{name}" for name in ("gather", "scatter", "while", "dynamic_slice", "dynamic_update_slice")}
EVERYTHING = "legalize{illegal=gather,scatter,remainder,while,dynamic_slice,dynamic_update_slice}"

AT_RUN_TIME = {
    "take": lambda x, i: jnp.take(x, i, axis=1),
    "two indices": lambda x, i: x[i, :, i[::-1]],
    "take_along_axis": lambda x, i: jnp.take_along_axis(x, jnp.broadcast_to(i[:, None, None], (6, 2, 5)), 1),
    "labels": lambda x, i: x[jnp.arange(6), i],
    "batched windows": lambda x, i: jax.vmap(lambda row, j: jax.lax.dynamic_slice(row, (j, j), (3, 2)))(x, i),
    "batched writes": lambda x, i: jax.vmap(lambda row, j: jax.lax.dynamic_update_slice(row, -row[:3], (j, 0)))(x, i),
    "set": lambda x, i: x.at[:, i].set(x[:, :6] * 2),
    "apply": lambda x, i: x.at[i].apply(lambda old: old * 2 + 1),
    "segment_max": lambda x, i: jax.ops.segment_max(x, i, 7),
    "gradient": lambda x, i: jax.grad(lambda x: (x[i, 1:3] ** 2).sum())(x),
    "roll": lambda x, i: jnp.roll(x, i[0], 1),
    "in a branch": lambda x, i: jax.lax.cond(i[0] > 0, lambda: x[i % 4], lambda: x),
    "in a loop": lambda x, i: jax.lax.fori_loop(0, 4, lambda k, x: x.at[i[k]].multiply(x[k, 0, 0] % 3), x),
}
KNOWN = {
    "reverse": (lambda x: x[:, jnp.arange(7, -1, -1)], {"reverse"}),
    "stride": (lambda x: x[:, jnp.arange(1, 8, 3)], {"slice"}),
    "transpose": (lambda x: x[jnp.arange(6)[None, :], jnp.arange(8)[:, None]], {"transpose"}),
    "block": (lambda x: x[jnp.arange(1, 4)[:, None], jnp.arange(2, 8, 2)[None, :]], {"slice"}),
    "diagonal": (lambda x: x[jnp.arange(6), jnp.arange(6)], {"slice"}),
    "repeat": (lambda x: x[jnp.arange(12) - jnp.arange(12)], {"slice", "broadcast_in_dim"}),
    "list": (lambda x: x[np.array([0, 1, 2, -1])], {"slice", "concatenate"}),
    "windows": (lambda x: x[:, jnp.arange(7)[:, None] + jnp.arange(2)], {"slice", "concatenate", "transpose"}),
    "set a span": (lambda x: x.at[1:3, 2].set(x[0, :2]), {"slice", "concatenate"}),
}


def lowered(function, *inputs):
    return jax.jit(function, keep_unused=True).lower(*inputs).as_text()


@pytest.mark.parametrize("name", AT_RUN_TIME)
@pytest.mark.parametrize("passes", [EVERYTHING, "legalize{illegal=while gather=embedding scatter=rows}"])
def test_programs_keep_their_results(name, passes):
    after, _ = rewritten(lowered(AT_RUN_TIME[name], X, I), passes)
    assert not set(op_names(after)) & (INDEXING if passes == EVERYTHING else {"stablehlo.while"})
    assert "64>" not in after
    assert_same_bits(run_on_xla(after, X, I)[0], jax.jit(AT_RUN_TIME[name])(X, I))


@pytest.mark.parametrize("name", KNOWN)
def test_known_indices_become_plain_data_movement(name):
    function, ops = KNOWN[name]
    after, _ = rewritten(lowered(function, X), "lower-gather,lower-scatter")
    used = {op.removeprefix("stablehlo.") for op in op_names(after) if op.startswith("stablehlo.")}
    assert used - {"reshape"} == ops
    assert_same_bits(run_on_xla(after, X)[0], function(jnp.asarray(X)))


def test_a_strided_write_of_any_size_takes_a_few_ops():
    x = np.arange(600 * 900, dtype=np.float32).reshape(600, 900)

    def function(x):
        return x.at[1::2, ::-3].add(x[:300, :300])

    after, _ = rewritten(lowered(function, x), EVERYTHING)
    assert len(op_names(after)) < 40
    assert_same_bits(run_on_xla(after, x)[0], function(jnp.asarray(x)))


def test_an_iota_beside_the_indices_is_a_batching_dimension():
    logits, labels = jax.ShapeDtypeStruct((4096, 8192), np.float32), jax.ShapeDtypeStruct((4096,), np.int32)
    after, _ = rewritten(lowered(lambda x, i: x[jnp.arange(4096), i], logits, labels), EVERYTHING)
    assert "stablehlo.dot_general" not in op_names(after)  # Each row is compared with its own label alone.


@pytest.mark.parametrize(
    "passes",
    [
        "legalize{gather=embedding scatter=rows}",
        "lower-gather{strategy=onehot},lower-scatter{strategy=loop}",
        "legalize{illegal=gather,scatter,while}",
    ],
)
def test_a_symbolic_batch_size(passes):
    def function(x, i):
        return x[:, i], x.at[:, i, 1].add(x[:, :6, 0])

    [batch] = jax.export.symbolic_shape("batch")
    exported = jax.export.export(jax.jit(function))(jax.ShapeDtypeStruct((batch, 8, 5), X.dtype), I)
    after, remarks = rewritten(exported.mlir_module(), passes)
    assert {remark.rewritten for remark in remarks} == {True}
    call = dataclasses.replace(exported, mlir_module_serialized=tool("--emit=portable", stdin=after).data).call
    for actual, expected in zip(call(X[:3], I), function(jnp.asarray(X[:3]), I), strict=True):
        assert_same_bits(actual, expected)
