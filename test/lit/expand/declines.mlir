// RUN: not %opt %s --legalize=illegal=reverse,sort,abs,select_and_scatter 2>&1 | filecheck %s

// CHECK: error: cannot legalize stablehlo.reverse: operand dimension 0 is dynamic
func.func @dynamic_shape(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = stablehlo.reverse %x, dims = [0] : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// CHECK: error: cannot legalize stablehlo.sort: the comparator holds stablehlo.custom_call, which is not elementwise
func.func @opaque_comparator(%x: tensor<4xi32>) -> tensor<4xi32> {
  %0 = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %1 = stablehlo.custom_call @before(%a, %b) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %1 : tensor<i1>
  }) : (tensor<4xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

// CHECK: error: cannot legalize stablehlo.abs: the operand is complex
func.func @complex_operand(%x: tensor<4xcomplex<f32>>) -> tensor<4xf32> {
  %0 = stablehlo.abs %x : (tensor<4xcomplex<f32>>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// The estimate declines this before anything is built.
// CHECK: error: cannot legalize stablehlo.select_and_scatter: selects on slices: it needs up to 9000000 ops, over max-ops
func.func @huge_window(%x: tensor<1000000xf32>, %g: tensor<1xf32>, %zero: tensor<f32>) -> tensor<1000000xf32> {
  %0 = "stablehlo.select_and_scatter"(%x, %g, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %1 = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %1 : tensor<i1>
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %1 = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %1 : tensor<f32>
  }) {window_dimensions = array<i64: 1000000>} : (tensor<1000000xf32>, tensor<1xf32>, tensor<f32>) -> tensor<1000000xf32>
  return %0 : tensor<1000000xf32>
}
