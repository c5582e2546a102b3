// table[rows]: many lookups in a small table of 12 columns.
func.func @main(%table: tensor<732x12xbf16>, %rows: tensor<38809xi64>) -> tensor<38809x12xbf16> {
  %indices = stablehlo.reshape %rows : (tensor<38809xi64>) -> tensor<38809x1xi64>
  %picked = "stablehlo.gather"(%table, %indices) <{
    dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>,
    slice_sizes = array<i64: 1, 12>
  }> : (tensor<732x12xbf16>, tensor<38809x1xi64>) -> tensor<38809x12xbf16>
  return %picked : tensor<38809x12xbf16>
}
