// RUN: %opt %s --lower-gather=strategy=embedding --verify | filecheck %s --check-prefixes=CHECK,EMBEDDING
// RUN: %opt %s --lower-gather=strategy=slices --verify | filecheck %s --check-prefixes=CHECK,SLICES
// RUN: %opt %s --lower-gather=strategy=onehot --verify | filecheck %s --check-prefixes=CHECK,ONEHOT
// RUN: %opt %s --lower-gather=strategy=loop --verify | filecheck %s --check-prefixes=CHECK,LOOP
// RUN: %opt %s --lower-gather | not grep gather

// CHECK-LABEL: func.func @two_coordinates
// EMBEDDING: %[[TABLE:.+]] = stablehlo.reshape %arg0 : (tensor<4x7x8xf32>) -> tensor<28x8xf32>
// EMBEDDING: %[[I:.+]] = stablehlo.clamp
// EMBEDDING: %[[J:.+]] = stablehlo.clamp
// EMBEDDING: %[[FIRST:.+]] = stablehlo.multiply %[[I]]
// EMBEDDING-NEXT: %[[ROW:.+]] = stablehlo.add %[[FIRST]], %[[J]]
// EMBEDDING-NEXT: %[[ROWS:.+]] = stablehlo.reshape %[[ROW]] : (tensor<2xi32>) -> tensor<1x2xi32>
// EMBEDDING-NEXT: "stablehlo.gather"(%[[TABLE]], %[[ROWS]])
// EMBEDDING-SAME: offset_dims = [2], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 2>, slice_sizes = array<i64: 1, 8>
// SLICES: %[[A:.+]] = stablehlo.dynamic_slice %arg0, {{.+}} sizes = [1, 1, 8]
// SLICES-NEXT: %[[B:.+]] = stablehlo.dynamic_slice %arg0, {{.+}} sizes = [1, 1, 8]
// SLICES-NEXT: stablehlo.concatenate %[[A]], %[[B]]
// ONEHOT: stablehlo.compare EQ
// ONEHOT-NEXT: stablehlo.bitcast_convert {{.+}} -> tensor<1x28x8xi32>
// ONEHOT: stablehlo.reduce
// LOOP: stablehlo.while
// LOOP: stablehlo.dynamic_slice %arg0
// LOOP: stablehlo.dynamic_update_slice
func.func @two_coordinates(%x: tensor<4x7x8xf32>, %ij: tensor<2x2xi32>) -> tensor<2x8xf32> {
  %0 = "stablehlo.gather"(%x, %ij) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0, 1], start_index_map = [0, 1], index_vector_dim = 1>, slice_sizes = array<i64: 1, 1, 8>}> : (tensor<4x7x8xf32>, tensor<2x2xi32>) -> tensor<2x8xf32>
  return %0 : tensor<2x8xf32>
}

// CHECK-LABEL: func.func @unsigned_indices_are_widened
// CHECK: stablehlo.convert %arg1 : (tensor<1x2xui8>) -> tensor<1x2xi32>
func.func @unsigned_indices_are_widened(%x: tensor<260x1xi1>, %i: tensor<1x2xui8>) -> tensor<1x2x1xi1> {
  %0 = "stablehlo.gather"(%x, %i) <{dimension_numbers = #stablehlo.gather<offset_dims = [2], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 2>, slice_sizes = array<i64: 1, 1>}> : (tensor<260x1xi1>, tensor<1x2xui8>) -> tensor<1x2x1xi1>
  return %0 : tensor<1x2x1xi1>
}

// CHECK-LABEL: func.func @constant_sizes
// CHECK-NOT: dynamic_gather
func.func @constant_sizes(%x: tensor<5x6xbf16>, %i: tensor<3xi32>) -> tensor<3x4xbf16> {
  %sizes = stablehlo.constant dense<[1, 4]> : tensor<2xi32>
  %0 = "stablehlo.dynamic_gather"(%x, %i, %sizes) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}> : (tensor<5x6xbf16>, tensor<3xi32>, tensor<2xi32>) -> tensor<3x4xbf16>
  return %0 : tensor<3x4xbf16>
}

// CHECK-LABEL: func.func @evenly_spaced_constants
// CHECK-NEXT: %[[SLICE:.+]] = stablehlo.slice %arg0 [0:3, 1:6:2]
// CHECK-NEXT: %[[RESULT:.+]] = stablehlo.reverse %[[SLICE]], dims = [1]
// CHECK-NEXT: return %[[RESULT]]
func.func @evenly_spaced_constants(%x: tensor<3x6xf32>) -> tensor<3x3xf32> {
  %i = stablehlo.constant dense<[99, 3, 1]> : tensor<3xi32>
  %0 = "stablehlo.gather"(%x, %i) <{dimension_numbers = #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [1], start_index_map = [1], index_vector_dim = 1>, slice_sizes = array<i64: 3, 1>}> : (tensor<3x6xf32>, tensor<3xi32>) -> tensor<3x3xf32>
  return %0 : tensor<3x3xf32>
}

// CHECK-LABEL: func.func @an_iota
// CHECK-NEXT: %[[RESULT:.+]] = stablehlo.transpose %arg0, dims = [1, 0]
// CHECK-NEXT: return %[[RESULT]]
func.func @an_iota(%x: tensor<3x6xf32>) -> tensor<6x3xf32> {
  %i = stablehlo.iota dim = 0 : tensor<6xi32>
  %0 = "stablehlo.gather"(%x, %i) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [1], start_index_map = [1], index_vector_dim = 1>, slice_sizes = array<i64: 3, 1>}> : (tensor<3x6xf32>, tensor<6xi32>) -> tensor<6x3xf32>
  return %0 : tensor<6x3xf32>
}

// CHECK-LABEL: func.func @no_indices
// CHECK-NEXT: stablehlo.constant dense<> : tensor<0x2xf32>
func.func @no_indices(%x: tensor<4x2xf32>, %i: tensor<0xi32>) -> tensor<0x2xf32> {
  %0 = "stablehlo.gather"(%x, %i) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 2>}> : (tensor<4x2xf32>, tensor<0xi32>) -> tensor<0x2xf32>
  return %0 : tensor<0x2xf32>
}

// CHECK-LABEL: func.func @less_than_a_byte
func.func @less_than_a_byte(%x: tensor<6xi4>, %y: tensor<6xf4E2M1FN>, %i: tensor<3xui4>) -> (tensor<3xi4>, tensor<3xf4E2M1FN>) {
  %0 = "stablehlo.gather"(%x, %i) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1>}> : (tensor<6xi4>, tensor<3xui4>) -> tensor<3xi4>
  %1 = "stablehlo.gather"(%y, %i) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1>}> : (tensor<6xf4E2M1FN>, tensor<3xui4>) -> tensor<3xf4E2M1FN>
  return %0, %1 : tensor<3xi4>, tensor<3xf4E2M1FN>
}
