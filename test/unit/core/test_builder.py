"""The builder computes what NumPy does."""

import numpy as np
import pytest

from shlo_passes.toolchain.bindings import default_bindings
from shlo_passes.toolchain.reading import read_module
from shlo_passes.toolchain.source import source_from
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.constants import constant_array, constant_scalar, inline_resources
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.tensor import product
from shlo_patterns.core.types import F32, I32, dtype_named
from support import assert_same_bits, interpret

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) - 7


def built(body, argument="tensor<2x3x4xf32>"):
    """The text of a function whose result is `body(b, x)`."""
    module = read_module(source_from(f"func.func @main(%x: {argument}) {{ return }}"))
    ir, function = default_bindings().host.ir, module.body.operations[0]
    block = function.regions[0].blocks[0]
    end = block.operations[0]
    b = Builder(ir.InsertionPoint(end), end.location)
    result = body(b, b.tensor(block.arguments[0])).value
    b.create("func.return", [result], [])
    end.erase()
    with module.context:
        signature = ir.FunctionType.get([block.arguments[0].type], [result.type])
        function.attributes["function_type"] = ir.TypeAttr.get(signature)
    return str(module)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (lambda b, x: 1 - x * 2 + x[0] / 4, 1 - X * 2 + X[0] / 4),
        (lambda b, x: x[:, 1:2] - x[1, :, -1].reshape([3, 1]), X[:, 1:2] - X[1, :, -1].reshape(3, 1)),
        (lambda b, x: x.slice(-1, 1, None, 2).transpose([2, 0, 1]), X[..., 1::2].transpose(2, 0, 1)),
        (lambda b, x: x[:, 2:1], X[:, 2:1]),
        (lambda b, x: x.reverse([1]), X[:, ::-1]),
        (lambda b, x: b.select(x < 0, -0.0, abs(x)), np.where(X < 0, np.float32(-0.0), X)),
        (lambda b, x: b.clamp(-1, x, 3).astype(I32) << 2, np.clip(X, -1, 3).astype(np.int32) << 2),
        (lambda b, x: b.concatenate([x, x[:, :0], x[:, :1]], 1), np.concatenate([X, X[:, :1]], 1)),
        (lambda b, x: b.pad(x, 9, 1, low=1, high=2), np.pad(X, [(0, 0), (1, 2), (0, 0)], constant_values=9)),
        (lambda b, x: b.reduce(x, "maximum", -np.inf, [0, 2]), X.max((0, 2))),
        (lambda b, x: b.dot_general(x, x, ([2], [2]), ([0], [0])), X @ X.transpose(0, 2, 1)),
        (lambda b, x: b.dynamic_slice(x, [1, b.constant(9, I32), 0], [1, 2, 4]), X[1:, 1:]),
        (lambda b, x: b.for_loop(4, [x], lambda step, sum_: [sum_ + step.astype(F32)])[0], X + 6),
        (lambda b, x: x.bitcast(dtype_named("ui8")), X.view(np.uint8).reshape(2, 3, 4, 4)),
    ],
)
def test_static_shapes(body, expected):
    assert_same_bits(interpret(built(body), X)[0], expected)


def test_dynamic_shapes():
    def body(b, x):
        shifted = x + b.iota(x.sizes(), 0, F32) * 2 + b.constant([0, 1, 2, 3], F32)
        return shifted.reshape([product(x.sizes())])

    expected = X + 2 * np.arange(2, dtype=np.float32)[:, None, None] + np.arange(4, dtype=np.float32)
    assert_same_bits(interpret(built(body, "tensor<?x3x4xf32>"), X)[0], expected.ravel())


def test_a_static_method_declines_a_dynamic_shape():
    with pytest.raises(Decline, match=r"dimension 0 .* is dynamic"):
        built(lambda b, x: x[:, 1], "tensor<?x3xf32>")


def test_integer_division_has_no_operator():
    with pytest.raises(TypeError, match="truncates"):
        built(lambda b, x: x / 2, "tensor<3xi32>")


@pytest.mark.parametrize(
    ("name", "number"),
    [
        *[("i1", True), ("i4", -3), ("i8", -128), ("ui8", 200), ("ui64", 2**64 - 1), ("i64", -(2**63))],
        *[("bf16", -0.0), ("f16", np.inf), ("f8E4M3FN", 1.5), ("f64", 0.1), ("complex<f32>", 0.1 - 2j)],
    ],
)
def test_a_splat_reads_back(name, number):
    dtype = dtype_named(name)

    def body(b, x):
        splat = b.full([3], number, dtype)
        assert_same_bits(constant_array(splat.value), np.full(3, number, dtype.numpy))
        assert_same_bits(constant_scalar(splat.broadcast([2, 3]).value), np.array(number, dtype.numpy))
        assert constant_array(x.value) is None
        assert constant_scalar(b.constant([0, 1], dtype).value) is None
        return splat

    assert_same_bits(interpret(built(body), X)[0], np.full(3, number, dtype.numpy))


def test_resources_become_ordinary_constants():
    text = """func.func @main() -> (tensor<2xf32>, tensor<2xi16>) {
      %0 = stablehlo.constant dense_resource<w> : tensor<2xf32>
      %1 = stablehlo.constant dense_resource<v> : tensor<2xi16>
      return %0, %1 : tensor<2xf32>, tensor<2xi16>
    }
    {-# dialect_resources: { builtin: { w: "0x040000000000803F00000040", v: "0x020000000100FFFF" } } #-}"""
    module = read_module(source_from(text))
    inline_resources(module.operation)
    assert [array.tolist() for array in interpret(str(module))] == [[1, 2], [1, -1]]
