"""Ops that are an illegal op under another name, or hide one in their expansion."""

import numpy as np
import pytest
from expand_support import array, check, draw, generic, legalized, tensor

from shlo_passes.toolchain.reading import read_module
from shlo_passes.toolchain.source import source_from
from shlo_patterns.legalize.check import illegal_kinds
from shlo_patterns.target.rules import Rule
from shlo_patterns.target.target import Target
from support import op_names

F = tensor([4], "f32")
POLYGAMMA = generic("chlo.polygamma", [F, F], [F])
TOP_K = generic("chlo.top_k", [F], [tensor([2], "f32"), tensor([2], "i32")], "k = 2")


def constant(numbers):
    return tensor(np.shape(numbers), "i32"), f"constant dense<{numbers}>"


@pytest.mark.parametrize(("dim", "batch"), [(0, 0), (1, 0), (1, 1), (2, 1), (-1, 0)])
def test_torch_index_select(dim, batch):
    x, indices = np.arange(24, dtype=np.float32).reshape(2, 3, 4), np.array([[1, 0, 1], [0, 0, 1]], np.int32)
    expected = (
        np.stack([np.take(*pair, dim - 1) for pair in zip(x, indices, strict=True)])
        if batch
        else np.take(x, indices, dim)
    )
    operands = [tensor(x.shape, "f32"), tensor(indices.shape, "i32")]
    text = generic(
        "torch_index_select", operands, [tensor(expected.shape, "f32")], f"dim = {dim}, batch_dims = {batch}"
    )
    check(text, ["gather"], x, indices, expected=[expected])


@pytest.mark.parametrize("strides_are_known", [True, False])
def test_real_dynamic_slice(strides_are_known):
    x, vector = np.arange(35, dtype=np.float32).reshape(5, 7), tensor([2], "i32")
    operands = [tensor(x.shape, "f32"), vector, vector, constant([1, 2]) if strides_are_known else vector]
    inputs = [x, [1, 2], [3, 7], [1, 2]][: 4 - strides_are_known]
    text = generic("real_dynamic_slice", operands, [tensor([2, 3], "f32")])
    check(text, ["dynamic_slice", "gather"], *inputs, expected=[x[1:3, 2::2]])


def test_dynamic_ops_whose_sizes_are_constant():
    x = np.arange(4, dtype=np.float32)
    check(
        generic("dynamic_pad", [F, tensor([], "f32"), *map(constant, ([1], [-1], [1]))], [tensor([7], "f32")]),
        ["pad"],
        x,
        9,
    )
    check(generic("dynamic_reshape", [F, constant([2, 2])], [tensor([2, 2], "f32")]), ["dynamic_reshape"], x)
    check(generic("dynamic_iota", [constant([4])], [F], "iota_dimension = 0"), ["iota"])
    attributes = "dimension_numbers = #stablehlo.conv<[b, f, 0]x[o, i, 0]->[b, f, 0]>"
    operands = [tensor([1, 1, 4], "f32"), tensor([1, 1, 2], "f32"), constant([[1, 1]])]
    text = generic(
        "dynamic_conv",
        operands,
        [tensor([1, 1, 5], "f32")],
        f"{attributes}, feature_group_count = 1, batch_group_count = 1",
    )
    check(text, ["convolution"], [[x]], [[[1, 10]]], expected=[np.float32([[[0, 10, 21, 32, 3]]])])


def test_broadcasting_ops():
    rng = np.random.default_rng(0)
    x, y = draw(rng, [4, 2], "f32"), draw(rng, [4], "f32")
    operands, dims = [tensor(x.shape, "f32"), F], f"broadcast_dimensions = {array([0])}"
    with np.errstate(invalid="ignore"):
        expected = np.fmod(x, y[:, None])
    check(generic("chlo.broadcast_remainder", operands, operands[:1], dims), ["remainder"], x, y, expected=[expected])
    attributes = f"{dims}, comparison_direction = #chlo<comparison_direction LT>"
    text = generic("chlo.broadcast_compare", operands, [tensor(x.shape, "i1")], attributes)
    check(text, ["chlo.broadcast_compare"], x, y, expected=[x < y[:, None]])


def test_mhlo_remainder():
    x, y = np.float32([7, -7, 1e10, 0.5]), np.float32([3] * 4)
    check(generic("mhlo.remainder", [F, F], [F]), ["remainder"], x, y, expected=[np.fmod(x, y)])


def test_a_deprecated_op_is_expanded_by_the_bindings():
    check(generic("dot", [F, F], [tensor([], "f32")]), ["dot_general"], np.arange(4), np.arange(4))


def test_a_chlo_op_is_expanded_only_if_it_hides_an_illegal_op():
    output = check(POLYGAMMA, ["remainder"], [1, 2, 3, 0], [0.5, 1.5, 2, 3])
    assert not [name for name in op_names(output) if name.startswith("chlo.") or "remainder" in name]
    assert "chlo.polygamma" in legalized(POLYGAMMA, ["sort"])
    assert "chlo.top_k" not in legalized(TOP_K, ["sort"])


def test_a_chlo_op_that_the_back_end_takes_itself_hides_nothing():
    module = read_module(source_from(TOP_K))
    [kind] = illegal_kinds(module.operation, Target((Rule("sort"),)))
    assert str(kind.rule) == "chlo.top_k is illegal (it expands to sort, and sort is illegal)"
    assert not illegal_kinds(module.operation, Target((Rule("sort"),), native_ops=frozenset(["chlo.top_k"])))
