// RUN: %opt %s --legalize=backend=litert --verify | filecheck %s

// CHECK-LABEL: func.func @transpose_of_broadcast
// CHECK: %[[MOVED:.+]] = stablehlo.transpose %arg0, dims = [1, 0]
// CHECK-NEXT: stablehlo.broadcast_in_dim %[[MOVED]], dims = [0, 2]
func.func @transpose_of_broadcast(%x: tensor<2x4xf32>) -> tensor<4x3x2xf32> {
  %0 = stablehlo.broadcast_in_dim %x, dims = [0, 2] : (tensor<2x4xf32>) -> tensor<2x3x4xf32>
  %1 = stablehlo.transpose %0, dims = [2, 1, 0] : (tensor<2x3x4xf32>) -> tensor<4x3x2xf32>
  return %1 : tensor<4x3x2xf32>
}

// The converter inlines the call first, and so would fold these too.
// CHECK-LABEL: func.func private @callee
// CHECK-NEXT: %[[APART:.+]] = stablehlo.optimization_barrier %arg0
// CHECK-NEXT: stablehlo.transpose %[[APART]]
func.func private @callee(%x: tensor<2x3x4xf32>) -> tensor<4x3x2xf32> {
  %0 = stablehlo.transpose %x, dims = [2, 1, 0] : (tensor<2x3x4xf32>) -> tensor<4x3x2xf32>
  return %0 : tensor<4x3x2xf32>
}
func.func @caller(%x: tensor<2x4xf32>) -> tensor<4x3x2xf32> {
  %0 = stablehlo.broadcast_in_dim %x, dims = [0, 2] : (tensor<2x4xf32>) -> tensor<2x3x4xf32>
  %1 = call @callee(%0) : (tensor<2x3x4xf32>) -> tensor<4x3x2xf32>
  return %1 : tensor<4x3x2xf32>
}

// CHECK-LABEL: func.func @transpose_that_keeps_the_order
// CHECK-NEXT: %[[SPREAD:.+]] = stablehlo.broadcast_in_dim %arg0
// CHECK-NEXT: stablehlo.transpose %[[SPREAD]]
func.func @transpose_that_keeps_the_order(%x: tensor<2x4xf32>) -> tensor<3x2x4xf32> {
  %0 = stablehlo.broadcast_in_dim %x, dims = [0, 2] : (tensor<2x4xf32>) -> tensor<2x3x4xf32>
  %1 = stablehlo.transpose %0, dims = [1, 0, 2] : (tensor<2x3x4xf32>) -> tensor<3x2x4xf32>
  return %1 : tensor<3x2x4xf32>
}

// CHECK-LABEL: func.func @crossed_contraction
// CHECK: %[[LHS:.+]] = stablehlo.transpose %arg0, dims = [0, 2, 1]
// CHECK-NEXT: stablehlo.dot_general %[[LHS]], %arg1, contracting_dims = [1, 2] x [0, 1]
func.func @crossed_contraction(%x: tensor<2x3x4xf32>, %y: tensor<4x3xf32>) -> tensor<2xf32> {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [2, 1] x [0, 1] : (tensor<2x3x4xf32>, tensor<4x3xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: func.func @wide_start
// CHECK: %[[NEAR:.+]] = stablehlo.clamp {{.+}} : tensor<i64>
// CHECK-NEXT: %[[START:.+]] = stablehlo.convert %[[NEAR]] : (tensor<i64>) -> tensor<i32>
// CHECK-NEXT: stablehlo.dynamic_slice %arg0, %[[START]]
func.func @wide_start(%x: tensor<6xf32>, %i: tensor<i64>) -> tensor<2xf32> {
  %0 = stablehlo.dynamic_slice %x, %i, sizes = [2] : (tensor<6xf32>, tensor<i64>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
