// PASS: --lower-scatter="strategy=rows"
func.func @main(%x: tensor<8x5xf32>, %columns: tensor<3xi32>, %updates: tensor<8x3xf32>) -> tensor<8x5xf32> {
  %sums = "stablehlo.scatter"(%x, %columns, %updates) <{
    scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], inserted_window_dims = [1], scatter_dims_to_operand_dims = [1], index_vector_dim = 1>
  }> ({
  ^bb0(%old: tensor<f32>, %new: tensor<f32>):
    %sum = stablehlo.add %old, %new : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) : (tensor<8x5xf32>, tensor<3xi32>, tensor<8x3xf32>) -> tensor<8x5xf32>
  return %sums : tensor<8x5xf32>
}
