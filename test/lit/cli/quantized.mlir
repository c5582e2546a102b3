// RUN: %opt %s --decompose-fmod | filecheck %s
// RUN: %opt %s --emit=bytecode | %opt --decompose-fmod | filecheck %s

// CHECK-LABEL: func.func @main(%arg0: tensor<4x!quant.uniform<i8:f32, 5.000000e-01:3>>
// CHECK: stablehlo.uniform_dequantize
// CHECK-NOT: stablehlo.remainder
func.func @main(%q: tensor<4x!quant.uniform<i8:f32, 0.5:3>>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %x = stablehlo.uniform_dequantize %q : (tensor<4x!quant.uniform<i8:f32, 0.5:3>>) -> tensor<4xf32>
  %r = stablehlo.remainder %x, %y : tensor<4xf32>
  return %r : tensor<4xf32>
}
