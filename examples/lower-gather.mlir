// PASS: --lower-gather="strategy=embedding"
func.func @main(%x: tensor<4x7x8xf32>, %ij: tensor<3x2xi32>) -> tensor<3x8xf32> {
  %rows = "stablehlo.gather"(%x, %ij) <{
    dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0, 1], start_index_map = [0, 1], index_vector_dim = 1>,
    slice_sizes = array<i64: 1, 1, 8>
  }> : (tensor<4x7x8xf32>, tensor<3x2xi32>) -> tensor<3x8xf32>
  return %rows : tensor<3x8xf32>
}
