// RUN: not %opt %s --legalize=illegal=dynamic_slice,dynamic_update_slice,gather,scatter,while 2>&1 | filecheck %s

func.func @main(%x: tensor<?x1000000xf32>, %u: tensor<1x1000000xf32>, %i: tensor<i32>) -> (tensor<900x9xf32>, tensor<?x1000000xf32>) {
  // CHECK: unremovable.mlir:5:8: error: cannot legalize stablehlo.dynamic_slice: static: operand dimension 0 is dynamic; embedding: it emits gather, which is illegal; slices: it emits dynamic_slice, which is illegal; shifts: operand dimension 0 is dynamic; onehot: operand dimension 0 is dynamic; loop:
  %0 = stablehlo.dynamic_slice %x, %i, %i, sizes = [900, 9] : (tensor<?x1000000xf32>, tensor<i32>, tensor<i32>) -> tensor<900x9xf32>
  // CHECK-NEXT: unremovable.mlir:7:8: error: cannot legalize stablehlo.dynamic_update_slice: static: operand dimension 0 is dynamic; rows: it emits scatter
  %1 = stablehlo.dynamic_update_slice %x, %u, %i, %i : (tensor<?x1000000xf32>, tensor<1x1000000xf32>, tensor<i32>, tensor<i32>) -> tensor<?x1000000xf32>
  return %0, %1 : tensor<900x9xf32>, tensor<?x1000000xf32>
}
