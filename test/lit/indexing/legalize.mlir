// RUN: %opt %s --legalize=illegal=gather,scatter,remainder,while,dynamic_slice,dynamic_update_slice --verify > %t
// RUN: not grep -E 'stablehlo.(gather|scatter|remainder|while|dynamic_)|[if]64>' %t
// RUN: filecheck %s --check-prefix=NONE < %t
// RUN: %opt %s --legalize="illegal=while gather=embedding scatter=rows" --verify | filecheck %s --check-prefix=FORMS
// RUN: %opt %s --legalize=illegal=remainder | filecheck %s --check-prefix=SUBSET
// RUN: not %opt %s --legalize="illegal=while unroll-limit=2" 2>&1 | filecheck %s --check-prefix=ERROR

// FORMS-LABEL: func.func private @callee
// FORMS: offset_dims = [2], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 2>
// SUBSET-LABEL: func.func private @callee
// SUBSET-NEXT: "stablehlo.gather"(%arg0, %arg1)
func.func private @callee(%x: tensor<6xi32>, %i: tensor<6xi32>) -> tensor<6xi32> {
  %0 = "stablehlo.gather"(%x, %i) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1>}> : (tensor<6xi32>, tensor<6xi32>) -> tensor<6xi32>
  return %0 : tensor<6xi32>
}

// FORMS-LABEL: func.func @pointer_chase
// FORMS-COUNT-3: call @callee
// ERROR: legalize.mlir:{{[0-9]+}}:10: error: cannot legalize stablehlo.while: {{.+}}; its 3 steps are more than the unroll limit of 2
func.func @pointer_chase(%x: tensor<6xi32>) -> tensor<6xi32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %three = stablehlo.constant dense<3> : tensor<i32>
  %0:2 = stablehlo.while(%step = %zero, %state = %x) : tensor<i32>, tensor<6xi32>
  cond {
    %more = stablehlo.compare LT, %step, %three : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %step, %one : tensor<i32>
    %jumped = func.call @callee(%state, %state) : (tensor<6xi32>, tensor<6xi32>) -> tensor<6xi32>
    stablehlo.return %next, %jumped : tensor<i32>, tensor<6xi32>
  }
  return %0#1 : tensor<6xi32>
}

// FORMS-LABEL: func.func @a_remainder_inside_a_scatter
// FORMS: update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>
// FORMS: stablehlo.remainder
// SUBSET-LABEL: func.func @a_remainder_inside_a_scatter
// SUBSET-NEXT: stablehlo.scatter
// SUBSET-NOT: stablehlo.remainder
// SUBSET: stablehlo.return
func.func @a_remainder_inside_a_scatter(%x: tensor<4xf32>, %i: tensor<2xi32>, %u: tensor<2xf32>) -> tensor<4xf32> {
  %0 = "stablehlo.scatter"(%x, %i, %u) <{scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
  ^bb0(%old: tensor<f32>, %new: tensor<f32>):
    %rest = stablehlo.remainder %old, %new : tensor<f32>
    stablehlo.return %rest : tensor<f32>
  }) : (tensor<4xf32>, tensor<2xi32>, tensor<2xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// Two bits of the start choose among static slices.
// NONE-LABEL: func.func @read_a_window
// NONE-COUNT-2: stablehlo.select
// NONE-NEXT: return
func.func @read_a_window(%x: tensor<4003xf32>, %i: tensor<i32>) -> tensor<4000xf32> {
  %0 = stablehlo.dynamic_slice %x, %i, sizes = [4000] : (tensor<4003xf32>, tensor<i32>) -> tensor<4000xf32>
  return %0 : tensor<4000xf32>
}

// NONE-LABEL: func.func @write_a_row
// NONE: stablehlo.iota
// NONE: %[[RESULT:.+]] = stablehlo.select %{{.+}}, %{{.+}}, %arg0
// NONE-NEXT: return %[[RESULT]]
func.func @write_a_row(%cache: tensor<2x16x4xf32>, %row: tensor<2x1x4xf32>, %i: tensor<i32>) -> tensor<2x16x4xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %0 = stablehlo.dynamic_update_slice %cache, %row, %zero, %i, %zero : (tensor<2x16x4xf32>, tensor<2x1x4xf32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<2x16x4xf32>
  return %0 : tensor<2x16x4xf32>
}
