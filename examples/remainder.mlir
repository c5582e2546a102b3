// x % y on floats, where the short formula x - trunc(x / y) * y is often wrong.
func.func @main(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %remainder = stablehlo.remainder %x, %y : tensor<4xf32>
  return %remainder : tensor<4xf32>
}
