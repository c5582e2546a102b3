"""The guards and barriers for LiteRT change no result, and stand only where they are needed."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, nn
from litert_support import DYNAMIC_PROGRAMS, PROGRAMS, exported, floats, lowered

from shlo_passes import rewrite
from support import op_names, tool

LEGALIZE = "--legalize=backend=litert"


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_guards_are_exact_and_leave_nothing_to_do(name):
    run = tool(LEGALIZE, "--verify", stdin=lowered(*PROGRAMS[name]))
    assert (run.status, "replaced for LiteRT" in run.stderr) == (0, True), run.stderr
    assert "takes the module as it is" in tool(LEGALIZE, stdin=run.stdout).stderr


def test_reads_of_dynamic_operands_are_exact():
    run = tool(LEGALIZE, "--verify", stdin=exported(*DYNAMIC_PROGRAMS["reads"]))
    assert run.status == 0, run.stderr
    assert {"stablehlo.real_dynamic_slice", "stablehlo.torch_index_select"} <= set(op_names(run.stdout))


@pytest.mark.parametrize(
    "function",
    [
        nn.softmax,
        nn.relu,
        nn.gelu,
        nn.standardize,
        lambda x: nn.gelu(x, approximate=False),
        lambda x: jnp.clip(x, -1, 2),
        lambda x: 1 - x,
        lambda x: x * jnp.exp(-jnp.arange(6.0)),
        lambda x: (x > 0).astype(float).max(1),
        lambda x: x.astype(int) // 3 + (x.astype(int) >> 2),
    ],
)
def test_what_litert_gets_right_has_no_guard(function):
    before = set(op_names(text := lowered(function, floats(4, 6))))
    if "stablehlo.fma" in before:
        pytest.skip("this release of JAX writes an fma, which LiteRT lacks")
    added = set(op_names(rewrite(text, "legalize{backend=litert}"))) - before
    assert added <= {"stablehlo.multiply"}  # Of the remainder in a floored division.


def test_assume_finite_drops_the_guards_but_not_the_digits_near_zero():
    text = lowered(lambda x: (x.max(1), jnp.exp(-abs(x)), jnp.where(x > 0, x, -np.inf), lax.top_k(x, 2)), floats(4, 6))
    assert op_names(rewrite(text, "legalize{backend=litert assume-finite=true}")) == op_names(text)
    assert "stablehlo.log_plus_one" not in rewrite(
        lowered(jnp.log1p, floats(4)), "legalize{backend=litert assume-finite}"
    )


def test_assume_finite_keeps_the_guard_of_an_exponential_that_is_large_but_finite():
    text, pipeline = lowered(jnp.exp, floats(4)), "legalize{backend=litert assume-finite=true%s}"
    assert op_names(rewrite(text, pipeline % "")).count("stablehlo.multiply") == 2
    assert op_names(rewrite(text, pipeline % " allow=exponential.far")) == op_names(text)


def test_a_fold_keeps_its_plain_start_where_a_mask_shares_the_constant():
    text = """func.func @main(%x: tensor<4xi1>, %y: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
      %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
      %numbers = stablehlo.convert %x : (tensor<4xi1>) -> tensor<4xf32>
      %r = stablehlo.reduce(%numbers init: %low) applies stablehlo.maximum across dimensions = [0]
        : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
      %s = stablehlo.add %y, %low : tensor<f32>
      return %r, %s : tensor<f32>, tensor<f32> }"""
    after = op_names(rewrite(text, "legalize{backend=litert}"))
    assert [after.count(f"stablehlo.{name}") for name in ("bitcast_convert", "reduce", "maximum")] == [1, 1, 1]


def test_many_calls_of_one_function_that_transposes_are_judged():
    type_ = "tensor<4x4xf32>"
    calls = "".join(f"%v{n + 1} = call @flip(%v{n}) : ({type_}) -> {type_}\n" for n in range(40))
    text = f"""func.func @main(%v0: {type_}) -> {type_} {{ {calls} return %v40 : {type_} }}
      func.func private @flip(%x: {type_}) -> {type_} {{
        %r = stablehlo.transpose %x, dims = [1, 0] : ({type_}) -> {type_}
        return %r : {type_} }}"""
    assert "takes the module as it is" in tool(LEGALIZE, stdin=text).stderr
