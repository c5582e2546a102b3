// PASS: --decompose-fmod
func.func @main(%x: tensor<4xi32>, %y: tensor<4xi32>) -> tensor<4xi32> {
  %remainder = stablehlo.remainder %x, %y : tensor<4xi32>
  return %remainder : tensor<4xi32>
}
