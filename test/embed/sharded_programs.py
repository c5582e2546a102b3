"""Run by test_sharding.py, in a process of its own, since JAX fixes its number of devices on first use."""

import re
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib import xla_client

import shlo_passes

jax.config.update("jax_num_cpu_devices", 4)
MESH = Mesh(np.array(jax.devices()), ["devices"])
COLUMNS = NamedSharding(MESH, PartitionSpec(None, "devices"))
X = jax.device_put(np.random.default_rng(0).uniform(0.1, 0.9, (96, 8)).astype(np.float32), COLUMNS)


def collectives(hlo):
    return re.findall(r"all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter", hlo)


def scans(x):
    def step(state, row):
        total, average, gated = state
        state = total + row, 0.5 * average + row, row * gated + 1
        return state, state

    return jax.lax.scan(step, (x[0],) * 3, x)[1]


def scans_along_an_unsharded_axis():
    ours = jax.jit(shlo_passes.jit(scans, "raise-scan"), out_shardings=COLUMNS)
    lowered = ours.lower(X)
    assert "stablehlo.while" not in lowered.as_text()
    assert collectives(lowered.compile().as_text()) == []
    for actual, expected in zip(ours(X), jax.jit(scans)(X), strict=True):
        assert actual.addressable_shards[0].data.shape == (96, 2)
        np.testing.assert_allclose(actual, expected, rtol=1e-5)


def constraints_inside_the_function():
    def program(x, rows):
        picked = jax.lax.with_sharding_constraint(jax.lax.rem(x[rows], 0.25), COLUMNS)
        return jnp.zeros_like(x).at[rows].add(picked)

    rows = jnp.array([3, 95, 3, 0])
    ours = shlo_passes.jit(program, "legalize{illegal=gather,scatter,remainder}")
    np.testing.assert_array_equal(ours(X, rows), jax.jit(program)(X, rows))


def a_sharding_on_the_replaced_op():
    sharding = '{mhlo.sharding = "{devices=[1,4]<=[4]}"}'
    text = f"""module attributes {{mhlo.num_partitions = 4 : i32}} {{
      func.func @main(%x: tensor<96x8xf32> {sharding}) -> (tensor<96x8xf32> {sharding}) {{
        %y = stablehlo.constant dense<0.3> : tensor<96x8xf32>
        %r = stablehlo.remainder %x, %y {sharding} : tensor<96x8xf32>
        return %r : tensor<96x8xf32>
      }}
    }}"""
    after = shlo_passes.rewrite(text, "decompose-fmod")
    assert re.search(r"bitcast_convert %\d+ " + re.escape(sharding), after)
    options = xla_client.CompileOptions()
    options.num_partitions = 4
    options.executable_build_options.use_spmd_partitioning = True
    program = jax.devices()[0].client.compile_and_load(after, xla_client.DeviceList(tuple(jax.devices())), options)
    [shards] = program.execute_sharded([X]).disassemble_into_single_device_arrays()
    np.testing.assert_array_equal(np.hstack(shards), np.fmod(np.asarray(X), np.float32(0.3)))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
