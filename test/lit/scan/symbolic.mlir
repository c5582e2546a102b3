// RUN: %opt %s --raise-scan --remarks --verify 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=REMARK < %t

// The rows may be wider than the batch, so they are cut to it first.
// CHECK-LABEL: func.func @symbolic_batch
// CHECK: stablehlo.real_dynamic_slice %arg0, {{.*}} -> tensor<12x?xi32>
// CHECK: stablehlo.reduce(%{{.+}} init: {{.*}} applies stablehlo.add across dimensions = [0]
// CHECK-NOT: stablehlo.while
// CHECK: return %{{.+}} : tensor<1x?xi32>
// REMARK: 12 steps raised to a reduction (sum); planned as if its batch were 31
func.func @symbolic_batch(%xs: tensor<12x?xi32>, %start: tensor<1x?xi32>) -> tensor<1x?xi32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<12> : tensor<i32>
  %ones = stablehlo.constant dense<1> : tensor<1xi32>
  %loop:2 = stablehlo.while(%i = %zero, %h = %start) : tensor<i32>, tensor<1x?xi32>
  cond {
    %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %size = stablehlo.get_dimension_size %h, dim = 1 : (tensor<1x?xi32>) -> tensor<i32>
    %batch = stablehlo.reshape %size : (tensor<i32>) -> tensor<1xi32>
    %shape = stablehlo.concatenate %ones, %batch, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
    %index = stablehlo.reshape %i : (tensor<i32>) -> tensor<1xi32>
    %row = "stablehlo.dynamic_gather"(%xs, %index, %shape)
      {dimension_numbers = #stablehlo.gather<offset_dims = [0, 1], start_index_map = [0]>}
      : (tensor<12x?xi32>, tensor<1xi32>, tensor<2xi32>) -> tensor<1x?xi32>
    %new = stablehlo.add %h, %row : tensor<1x?xi32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %new : tensor<i32>, tensor<1x?xi32>
  }
  return %loop#1 : tensor<1x?xi32>
}

// CHECK-LABEL: func.func @lanes_change_places
// CHECK: stablehlo.while
// REMARK: stablehlo.reverse at {{.*}} works along a dynamic dimension
// REMARK: verify: agrees
func.func @lanes_change_places(%start: tensor<?xi32>) -> tensor<?xi32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<12> : tensor<i32>
  %loop:2 = stablehlo.while(%i = %zero, %h = %start) : tensor<i32>, tensor<?xi32>
  cond {
    %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %mirrored = stablehlo.reverse %h, dims = [0] : tensor<?xi32>
    %new = stablehlo.add %h, %mirrored : tensor<?xi32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %new : tensor<i32>, tensor<?xi32>
  }
  return %loop#1 : tensor<?xi32>
}
