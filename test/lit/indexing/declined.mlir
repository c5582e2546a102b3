// RUN: %opt %s --lower-gather=strategy=slices --lower-scatter=strategy=slices --split-input-file --remarks --verify-diagnostics | filecheck %s

// CHECK-LABEL: func.func @dynamic_count
// CHECK-NEXT: stablehlo.gather
func.func @dynamic_count(%x: tensor<4xf32>, %i: tensor<1x?xi32>) -> tensor<?xf32> {
  // expected-remark @below {{slices: indices dimension 1 is dynamic}}
  %0 = "stablehlo.gather"(%x, %i) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 0>, slice_sizes = array<i64: 1>}> : (tensor<4xf32>, tensor<1x?xi32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

// CHECK-LABEL: func.func @run_time_sizes
// CHECK-NEXT: stablehlo.dynamic_gather
func.func @run_time_sizes(%x: tensor<5x6xf32>, %i: tensor<3xi32>, %sizes: tensor<2xi32>) -> tensor<3x?xf32> {
  // expected-remark @below {{slices: result dimension 1 is dynamic}}
  %0 = "stablehlo.dynamic_gather"(%x, %i, %sizes) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}> : (tensor<5x6xf32>, tensor<3xi32>, tensor<2xi32>) -> tensor<3x?xf32>
  return %0 : tensor<3x?xf32>
}

// -----

// CHECK-LABEL: func.func @too_many_updates
// CHECK-NEXT: stablehlo.scatter
func.func @too_many_updates(%x: tensor<5xi8>, %i: tensor<9000xi32>, %u: tensor<9000xi8>) -> tensor<5xi8> {
  // expected-remark @below {{ops, over max-ops=10000}}
  %0 = "stablehlo.scatter"(%x, %i, %u) <{scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
  ^bb0(%old: tensor<i8>, %new: tensor<i8>):
    stablehlo.return %new : tensor<i8>
  }) : (tensor<5xi8>, tensor<9000xi32>, tensor<9000xi8>) -> tensor<5xi8>
  return %0 : tensor<5xi8>
}
