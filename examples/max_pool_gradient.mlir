// The gradient of a max pool of size 3 and stride 2, whose windows overlap.
func.func @main(%image: tensor<8x8xf32>, %gradient: tensor<3x3xf32>) -> tensor<8x8xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %result = "stablehlo.select_and_scatter"(%image, %gradient, %zero) ({
  ^bb0(%best: tensor<f32>, %next: tensor<f32>):
    %keep = stablehlo.compare GE, %best, %next : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %keep : tensor<i1>
  }, {
  ^bb0(%sum: tensor<f32>, %term: tensor<f32>):
    %new = stablehlo.add %sum, %term : tensor<f32>
    stablehlo.return %new : tensor<f32>
  }) {window_dimensions = array<i64: 3, 3>, window_strides = array<i64: 2, 2>}
    : (tensor<8x8xf32>, tensor<3x3xf32>, tensor<f32>) -> tensor<8x8xf32>
  return %result : tensor<8x8xf32>
}
