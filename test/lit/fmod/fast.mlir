// RUN: %opt %s --decompose-fmod=mode=fast | filecheck %s
// RUN: not %opt %s --decompose-fmod=mode=fast --verify 2>&1 | filecheck %s --check-prefix=VERIFY

// CHECK-LABEL: func.func @main
// CHECK-NEXT: %[[QUOTIENT:.+]] = stablehlo.divide %arg0, %arg1
// CHECK: %[[NEGATIVE:.+]] = stablehlo.compare LT, %[[QUOTIENT]]
// CHECK-NEXT: %[[UP:.+]] = stablehlo.ceil %[[QUOTIENT]]
// CHECK-NEXT: %[[DOWN:.+]] = stablehlo.floor %[[QUOTIENT]]
// CHECK-NEXT: %[[TRUNCATED:.+]] = stablehlo.select %[[NEGATIVE]], %[[UP]], %[[DOWN]]
// CHECK-NEXT: %[[MULTIPLE:.+]] = stablehlo.multiply %[[TRUNCATED]], %arg1
// CHECK-NEXT: %[[RESULT:.+]] = stablehlo.subtract %arg0, %[[MULTIPLE]]
// CHECK-NEXT: return %[[RESULT]]
// VERIFY: differ
func.func @main(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.remainder %x, %y : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func.func @integers
// CHECK-NEXT: %[[QUOTIENT:.+]] = stablehlo.divide %arg0, %arg1
// CHECK-NEXT: %[[MULTIPLE:.+]] = stablehlo.multiply %[[QUOTIENT]], %arg1
// CHECK-NEXT: stablehlo.subtract %arg0, %[[MULTIPLE]]
func.func @integers(%x: tensor<4xi32>, %y: tensor<4xi32>) -> tensor<4xi32> {
  %0 = stablehlo.remainder %x, %y : tensor<4xi32>
  return %0 : tensor<4xi32>
}
