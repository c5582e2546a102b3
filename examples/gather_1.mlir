// states[batch, token]: one token's state for each sequence, addressed by two coordinates.
func.func @main(%states: tensor<1x7x2xbf16>, %batch: tensor<1xi64>, %token: tensor<1xi64>) -> tensor<1x2xbf16> {
  %rows = stablehlo.reshape %batch : (tensor<1xi64>) -> tensor<1x1xi64>
  %columns = stablehlo.reshape %token : (tensor<1xi64>) -> tensor<1x1xi64>
  %indices = stablehlo.concatenate %rows, %columns, dim = 1 : (tensor<1x1xi64>, tensor<1x1xi64>) -> tensor<1x2xi64>
  %picked = "stablehlo.gather"(%states, %indices) <{
    dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0, 1], start_index_map = [0, 1], index_vector_dim = 1>,
    slice_sizes = array<i64: 1, 1, 2>
  }> : (tensor<1x7x2xbf16>, tensor<1x2xi64>) -> tensor<1x2xbf16>
  return %picked : tensor<1x2xbf16>
}
