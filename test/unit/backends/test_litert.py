"""LiteRT, as it ships, gives XLA's results after legalizing, and keeps its fused ops."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import nn
from litert_support import DYNAMIC_PROGRAMS, PROGRAMS, exported, floats, lowered, special

from shlo_passes import rewrite
from shlo_passes.backends.base import Signature
from shlo_passes.backends.isolated import Isolated
from shlo_passes.backends.litert import LiteRT
from shlo_passes.toolchain.parcel import Parcel
from shlo_passes.toolchain.reading import read_module
from shlo_passes.toolchain.source import source_from

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture(scope="module")
def litert():
    with Isolated(LiteRT()) as back_end:
        yield back_end


def legal(text):
    return rewrite(text, "legalize{backend=litert}")


def assert_right(litert, model, function, inputs):
    results = litert.run(model, [*map(np.asarray, inputs)])
    for number, (result, wanted) in enumerate(zip(results, jax.tree.leaves(jax.jit(function)(*inputs)), strict=True)):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        floor = 0 if result.shape == (10,) else 1e-5  # The results near zero are held to their own size.
        np.testing.assert_allclose(result, wanted, rtol=2e-5, atol=floor, err_msg=f"result {number}")


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_that_is_wrong_alone_is_right_after_legalizing(litert, name):
    function, *inputs = PROGRAMS[name]
    assert_right(litert, litert.convert(legal(lowered(function, *inputs))), function, inputs)


@pytest.mark.parametrize("name", DYNAMIC_PROGRAMS)
def test_one_file_runs_at_every_size(litert, name):
    function, shape = DYNAMIC_PROGRAMS[name]
    model = litert.convert(legal(exported(function, shape)))
    for rows in 5, 2, 9:
        assert_right(litert, model, function, [floats(rows, 6)])


@pytest.mark.parametrize(
    ("function", "ops"),
    [
        (nn.softmax, ["SOFTMAX"]),
        (lambda x: nn.softmax(jnp.where(np.tri(5, 6, dtype=bool), x, -1e30)), ["SELECT_V2", "SOFTMAX"]),
        (nn.relu, ["RELU"]),
        (nn.gelu, ["GELU"]),
        (lambda x: nn.sigmoid(jnp.tanh(x)), ["TANH", "LOGISTIC"]),
        (lambda x: jnp.clip(x, 0, 6), ["RELU6"]),
    ],
)
def test_an_activation_stays_one_op_and_keeps_nan(litert, tmp_path, function, ops):
    from ai_edge_litert.interpreter import Interpreter

    x = np.where(np.isinf(x := special(5, 6)), 1, x)
    litert.save(model := litert.convert(legal(lowered(function, x))), tmp_path / "model.tflite")
    assert [op["op_name"] for op in Interpreter(str(tmp_path / "model.tflite"))._get_ops_details()] == ops
    assert_right(litert, model, function, [x])


@pytest.mark.parametrize("dtype", ["bool", "int32", "float16", "float32"])
def test_a_large_model_keeps_its_constants_of_each_type(dtype, tmp_path, monkeypatch):
    monkeypatch.setattr("shlo_passes.backends.litert.MANY_BYTES", 0)
    table, x = np.tri(40).astype(dtype), np.ones((1, 40), dtype)
    module = read_module(source_from(lowered(lambda x: jnp.concatenate([x, table]), x)))
    back_end, signature = LiteRT(), Signature("main", ("x",), ("y",))
    back_end._write(Parcel.of(module, tmp_path / "weights"), [signature], file := tmp_path / "model.tflite")
    [result] = back_end.run_entry(back_end.load(file), signature, [x])
    np.testing.assert_array_equal(result, np.concatenate([x, table]))
