"""What an earlier release stored keeps its meaning. The files here are frozen: a new version gets a new test."""

import numpy as np
import pytest

from support import tool

BEFORE_1 = """module attributes {shlo_passes.allows = "stablehlo.scatter"} {
  func.func @main(%arg0: tensor<3xf32>) -> tensor<1xf32> {
    %zero = stablehlo.constant dense<0.0> : tensor<1xf32>
    %rows = stablehlo.constant dense<0> : tensor<3x1xi32>
    %0 = "stablehlo.scatter"(%zero, %rows, %arg0) <{scatter_dimension_numbers = #stablehlo.scatter<
      inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
    ^bb0(%old: tensor<f32>, %new: tensor<f32>):
      %sum = stablehlo.add %old, %new : tensor<f32>
      stablehlo.return %sum : tensor<f32>
    }) : (tensor<1xf32>, tensor<3x1xi32>, tensor<3xf32>) -> tensor<1xf32>
    return %0 : tensor<1xf32>
  }
}"""


@pytest.mark.parametrize(("result", "status"), [(1.0, 0), (0.0, 0), (1e6, 3)])
def test_a_reproducer_of_version_1_is_judged_by_what_it_allows(tmp_path, monkeypatch, result, status):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "before.mlir").write_text(BEFORE_1)
    (tmp_path / "after.mlir").write_text(f"""func.func @main(%arg0: tensor<3xf32>) -> tensor<1xf32> {{
      %0 = stablehlo.constant dense<{result:.1f}> : tensor<1xf32>
      return %0 : tensor<1xf32>
    }}""")
    np.savez("inputs.npz", in0=np.float32([1e8, -1e8, 1]))  # The sum is 1 in this order, and 0 in reverse.
    assert tool("after.mlir", "--verify-against=before.mlir", "--inputs=inputs.npz").status == status
