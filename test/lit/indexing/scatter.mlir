// RUN: %opt %s --lower-scatter=strategy=rows --verify | filecheck %s --check-prefixes=CHECK,ROWS
// RUN: %opt %s --lower-scatter=strategy=slices --verify | filecheck %s --check-prefixes=CHECK,SLICES
// RUN: %opt %s --lower-scatter=strategy=onehot --verify | filecheck %s --check-prefixes=CHECK,ONEHOT
// RUN: %opt %s --lower-scatter=strategy=loop --verify | filecheck %s --check-prefixes=CHECK,LOOP
// RUN: %opt %s --lower-scatter="strategy=slices partial-windows=drop" --verify | filecheck %s --check-prefixes=CHECK,DROP
// RUN: %opt %s --lower-scatter | not grep scatter

// A row that is out of range gets the number 6, past the last batch, and not a place in the next one.
// CHECK-LABEL: func.func @batched_rows
// ROWS: %[[INSIDE:.+]] = stablehlo.compare EQ
// ROWS: %[[END:.+]] = stablehlo.constant dense<6>
// ROWS-NEXT: stablehlo.select %[[INSIDE]], %{{.+}}, %[[END]]
// ROWS: "stablehlo.scatter"
// ROWS-SAME: update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>
// ROWS: (tensor<6x2xf32>, tensor<4x1xi32>, tensor<4x2xf32>) -> tensor<6x2xf32>
// SLICES-COUNT-4: stablehlo.dynamic_update_slice
// ONEHOT: stablehlo.iota
// ONEHOT-NOT: dynamic
// LOOP: stablehlo.while
// LOOP: stablehlo.dynamic_update_slice
func.func @batched_rows(%x: tensor<2x3x2xf32>, %i: tensor<2x2xi32>, %u: tensor<2x2x2xf32>) -> tensor<2x3x2xf32> {
  %0 = "stablehlo.scatter"(%x, %i, %u) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [2], inserted_window_dims = [1], input_batching_dims = [0], scatter_indices_batching_dims = [0], scatter_dims_to_operand_dims = [1], index_vector_dim = 2>}> ({
  ^bb0(%old: tensor<f32>, %new: tensor<f32>):
    %sum = stablehlo.add %old, %new : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) : (tensor<2x3x2xf32>, tensor<2x2xi32>, tensor<2x2x2xf32>) -> tensor<2x3x2xf32>
  return %0 : tensor<2x3x2xf32>
}

// CHECK-LABEL: func.func @a_window_may_hang_over
// SLICES: %[[PADDED:.+]] = stablehlo.pad
// SLICES: stablehlo.dynamic_update_slice %arg0
// DROP-NOT: stablehlo.pad
// DROP: %[[OLD:.+]] = stablehlo.dynamic_slice %arg0, %[[START:.+]], sizes = [3]
// DROP-NEXT: %[[NEW:.+]] = stablehlo.select %{{.+}}, %{{.+}}, %[[OLD]]
// DROP-NEXT: stablehlo.dynamic_update_slice %arg0, %[[NEW]], %[[START]]
func.func @a_window_may_hang_over(%x: tensor<5xf32>, %i: tensor<1xi32>, %u: tensor<3xf32>) -> tensor<5xf32> {
  %0 = "stablehlo.scatter"(%x, %i, %u) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 0>}> ({
  ^bb0(%old: tensor<f32>, %new: tensor<f32>):
    stablehlo.return %new : tensor<f32>
  }) : (tensor<5xf32>, tensor<1xi32>, tensor<3xf32>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// CHECK-LABEL: func.func @constant_indices
// SLICES-NEXT: %[[HEAD:.+]] = stablehlo.slice %arg0 [0:2]
// SLICES-NEXT: %[[TAIL:.+]] = stablehlo.slice %arg0 [4:5]
// SLICES-NEXT: %[[RESULT:.+]] = stablehlo.concatenate %[[HEAD]], %arg1, %[[TAIL]]
// SLICES-NEXT: return %[[RESULT]]
func.func @constant_indices(%x: tensor<5xi8>, %u: tensor<2xi8>) -> tensor<5xi8> {
  %i = stablehlo.constant dense<[2, 3]> : tensor<2xi32>
  %0 = "stablehlo.scatter"(%x, %i, %u) <{scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
  ^bb0(%old: tensor<i8>, %new: tensor<i8>):
    stablehlo.return %new : tensor<i8>
  }) : (tensor<5xi8>, tensor<2xi32>, tensor<2xi8>) -> tensor<5xi8>
  return %0 : tensor<5xi8>
}

// CHECK-LABEL: func.func @no_updates
// CHECK-NEXT: return %arg0
func.func @no_updates(%x: tensor<5xi8>, %i: tensor<0xi32>, %u: tensor<0xi8>) -> tensor<5xi8> {
  %0 = "stablehlo.scatter"(%x, %i, %u) <{scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
  ^bb0(%old: tensor<i8>, %new: tensor<i8>):
    stablehlo.return %new : tensor<i8>
  }) : (tensor<5xi8>, tensor<0xi32>, tensor<0xi8>) -> tensor<5xi8>
  return %0 : tensor<5xi8>
}
