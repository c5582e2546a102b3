// zeros(2, 2)[rows] += values, where a repeated row accumulates.
func.func @main(%values: tensor<3x2xf32>, %rows: tensor<3xi64>) -> tensor<2x2xf32> {
  %zeros = stablehlo.constant dense<0.0> : tensor<2x2xf32>
  %indices = stablehlo.broadcast_in_dim %rows, dims = [0] : (tensor<3xi64>) -> tensor<3x1xi64>
  %sums = "stablehlo.scatter"(%zeros, %indices, %values) <{
    scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>
  }> ({
  ^bb0(%total: tensor<f32>, %value: tensor<f32>):
    %sum = stablehlo.add %total, %value : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) : (tensor<2x2xf32>, tensor<3x1xi64>, tensor<3x2xf32>) -> tensor<2x2xf32>
  return %sums : tensor<2x2xf32>
}
