// PASS: --legalize="illegal=gather,scatter,remainder,while"
func.func @main(%table: tensor<8x16xf32>, %tokens: tensor<2xi32>) -> tensor<2x16xf32> {
  %buckets = stablehlo.constant dense<8> : tensor<2xi32>
  %hashed = stablehlo.remainder %tokens, %buckets : tensor<2xi32>
  %rows = "stablehlo.gather"(%table, %hashed) <{
    dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>,
    slice_sizes = array<i64: 1, 16>
  }> : (tensor<8x16xf32>, tensor<2xi32>) -> tensor<2x16xf32>
  return %rows : tensor<2x16xf32>
}
