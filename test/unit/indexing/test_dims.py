"""`GatherDims` and `ScatterDims` as values, and on live ops."""

import dataclasses
import importlib

import numpy as np
import pytest
from jaxlib import xla_client

from shlo_passes import Error, GatherDims, ScatterDims
from shlo_passes.toolchain.reading import read_module
from shlo_passes.toolchain.source import source_from
from shlo_patterns.core.walking import walk
from support import interpret, tool

ROWS_TEXT = "update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1"
ROWS = ScatterDims(
    update_window_dims=[1], inserted_window_dims=[0], scatter_dims_to_operand_dims=[0], index_vector_dim=1
)
LOOKUP = GatherDims(offset_dims=[1], collapsed_slice_dims=[0], start_index_map=[0], index_vector_dim=1)
BATCHED = ScatterDims(
    update_window_dims=[0],
    inserted_window_dims=[1],
    scatter_dims_to_operand_dims=[2, 1],
    input_batching_dims=[0],
    scatter_indices_batching_dims=[1],
    index_vector_dim=0,
)
MODULE = """
func.func @main(%x: tensor<2x3x4xi32>, %i: tensor<2x2xi32>, %u: tensor<3x2xi32>,
                %y: tensor<4x2xi32>, %j: tensor<3x1xi32>) -> (tensor<2x3x4xi32>, tensor<4x2xi32>) {
  %r = "stablehlo.scatter"(%x, %i, %u) ({ ^bb0(%old: tensor<i32>, %new: tensor<i32>):
    %s = stablehlo.multiply %old, %old : tensor<i32>
    %v = stablehlo.subtract %s, %new : tensor<i32>
    stablehlo.return %v : tensor<i32>
  }) {unique_indices = true, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0],
      inserted_window_dims = [1], input_batching_dims = [0], scatter_indices_batching_dims = [1],
      scatter_dims_to_operand_dims = [2, 1]>}
    : (tensor<2x3x4xi32>, tensor<2x2xi32>, tensor<3x2xi32>) -> tensor<2x3x4xi32>
  return %r, %y : tensor<2x3x4xi32>, tensor<4x2xi32>
}"""


def scatter_in(module):
    """The scatter, and the arguments of its function."""
    [op] = [op for op in walk(module.operation) if op.name == "stablehlo.scatter"]
    return op, list(op.parent.regions[0].blocks[0].arguments)


def test_dims_are_frozen_values():
    same = dataclasses.replace(ROWS, update_window_dims=np.array([1]), index_vector_dim=np.int64(1))
    assert same == ROWS != BATCHED
    assert len({same, ROWS, BATCHED, LOOKUP}) == 3
    assert same.update_window_dims == (1,)
    with pytest.raises(dataclasses.FrozenInstanceError):
        ROWS.index_vector_dim = 0


def test_dims_print_and_parse_in_xla_spelling():
    assert str(ROWS) == ROWS_TEXT
    assert str(LOOKUP) == "offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1"
    for dims in ROWS, BATCHED, LOOKUP, GatherDims(index_vector_dim=0):
        assert type(dims).parse(str(dims)) == dims
    assert ScatterDims.parse(" index_vector_dim = 1,\n" + ROWS_TEXT.rpartition(",")[0]) == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("update_window_dims={1}", "index_vector_dim is missing"),
        (ROWS_TEXT + ", index_vector_dim=1", "given twice"),
        ("update_window_dim={1}", "did you mean 'update_window_dims'"),
        ("update_window_dims={1,}", "expected name="),
        ("update_window_dims={1], index_vector_dim=1", "expected name="),
        ("update_window_dims=1, index_vector_dim=1", "must be a list of integers"),
        ("index_vector_dim={1}", "must be an integer"),
    ],
)
def test_malformed_text_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        ScatterDims.parse(text)


@pytest.mark.parametrize(
    ("dims", "change", "constraint"),
    [
        (ROWS, {"update_window_dims": [2, 1]}, 7),
        (ROWS, {"update_window_dims": [-1]}, 8),
        (ROWS, {"inserted_window_dims": [0, 0]}, 9),
        (ROWS, {"inserted_window_dims": [1, 0]}, 10),
        (ROWS, {"inserted_window_dims": [2]}, 11),
        (BATCHED, {"input_batching_dims": [3]}, 13),
        (BATCHED, {"index_vector_dim": 1}, 16),
        (BATCHED, {"scatter_indices_batching_dims": []}, 17),
        (BATCHED, {"scatter_dims_to_operand_dims": [0]}, 20),
        (ROWS, {"scatter_dims_to_operand_dims": [2]}, 21),
        (ROWS, {"index_vector_dim": -1}, 22),
        (LOOKUP, {"offset_dims": [1, 1]}, 4),
        (LOOKUP, {"operand_batching_dims": [0]}, 6),
        (LOOKUP, {"collapsed_slice_dims": [2]}, 8),
        (LOOKUP, {"operand_batching_dims": [1]}, 16),
        (LOOKUP, {"start_index_map": [0, 0]}, 18),
        (LOOKUP, {"start_index_map": [2]}, 19),
    ],
)
def test_a_broken_constraint_is_named(dims, change, constraint):
    with pytest.raises(ValueError, match=f"constraint C{constraint} is broken") as caught:
        dataclasses.replace(dims, **change)
    assert isinstance(caught.value, Error)


@pytest.mark.parametrize(
    ("dims", "shapes", "constraint"),
    [
        (ROWS, ([4], [3, 1], [3, 2]), 2),
        (ROWS, ([4, 2], [3, 1], [5, 2]), 4),
        (ROWS, ([4, 2], [3, 1], [3, 3]), 4),
        (ROWS, ([4, 2], [3, 1], [3]), 8),
        (BATCHED, ([5, 3, 4], [2, 2], [3, 2]), 18),
        (ROWS, ([4, 2], [3, 2], [3, 2]), 19),
        (ROWS, ([4, 2], [], [2]), 22),
        (LOOKUP, ([4], [3], [1]), 1),
        (LOOKUP, ([4, 2], [3, 2], [1, 2]), 3),
        (LOOKUP, ([4, 2], [3], [2, 2]), 9),
        (LOOKUP, ([4, 2], [3], [1]), 20),
        (LOOKUP, ([4, 2], [3], [1, 3]), 21),
    ],
)
def test_shapes_are_checked(dims, shapes, constraint):
    with pytest.raises(ValueError, match=f"constraint C{constraint} is broken"):
        dims.check(*shapes)


def test_check_gives_the_shape_of_the_result():
    assert LOOKUP.check([-1, 8], [-1, 1], [1, 5]) == (-1, 5)
    assert ROWS.check([4, 2], [-1], [3, -1]) == (4, 2)


def test_from_op_refuses_another_op():
    module = read_module(source_from(MODULE))
    with pytest.raises(ValueError, match=r"expected a stablehlo\.gather, got stablehlo\.scatter"):
        GatherDims.from_op(scatter_in(module)[0])
    with pytest.raises(Error, match="got str"):
        ScatterDims.from_op("scatter")


def test_a_clone_has_new_operands_and_the_same_computation():
    module = read_module(source_from(MODULE))
    op, (x, _, updates, table, rows) = scatter_in(module)
    with pytest.raises(ValueError, match="C2 is broken"):
        ROWS.clone(op, [x], rows, [updates])
    clone = ROWS.clone(op, [table], rows, [updates])
    assert ScatterDims.from_op(clone) == ROWS and "unique_indices" not in clone.attributes
    list(op.parent.regions[0].blocks[0])[-1].operands[1] = clone.result
    inputs = np.zeros((2, 3, 4)), np.zeros((2, 2)), np.ones((3, 2)), np.full((4, 2), 3), [[1], [3], [1]]
    assert interpret(str(module), *inputs)[1][:, 0].tolist() == [3, 63, 3, 8]


@pytest.mark.slow
@pytest.mark.parametrize("root", ["torch_mlir", "iree.compiler"])
def test_dims_work_in_other_hosts(root):
    from shlo_passes.toolchain.bindings import load_stablehlo

    ir = importlib.import_module(f"{root}.ir")
    context = ir.Context()
    if root == "torch_mlir":
        importlib.import_module("torch_mlir.dialects.torch").register_dialect(context)
    load_stablehlo(context)
    module = ir.Module.parse(MODULE, context)
    op, (_, _, updates, table, rows) = scatter_in(module)
    assert ScatterDims.from_op(op) == BATCHED
    assert ScatterDims.from_op(ROWS.clone(op, [table], rows, [updates])) == ROWS
    assert module.operation.verify()


@pytest.mark.parametrize("format_", ["hlo", "hlo-proto"])
def test_numbers_and_computation_survive_as_hlo(format_):
    run = tool(f"--emit={format_}", stdin=MODULE)
    hlo = run.stdout if format_ == "hlo" else xla_client.XlaComputation(run.data).as_hlo_text()
    [line] = [line for line in hlo.splitlines() if " scatter(" in line]
    numbers, _, rest = line[line.index("update_window_dims") :].partition(", unique_indices=true, to_apply=")
    assert ScatterDims.parse(numbers) == BATCHED and numbers == str(BATCHED)
    computation = hlo[hlo.index(rest.split(",")[0].strip()) :].partition("}")[0]
    assert " multiply(" in computation and " subtract(" in computation.partition("ROOT")[2]
