// RUN: %opt %s --split-input-file --raise-scan --verify | filecheck %s
// RUN: %opt %s --split-input-file --raise-scan=form=reduce-window | filecheck %s --check-prefix=WINDOW
// RUN: %if !old-bindings %{ %opt %s --split-input-file --raise-scan=form=chlo | filecheck %s --check-prefix=CHLO %}

// CHECK-LABEL: func.func @in_place
// CHECK-NOT: stablehlo.while
// CHECK: stablehlo.dynamic_update_slice %arg0
// WINDOW-LABEL: func.func @in_place
// WINDOW: stablehlo.reduce_window
// CHLO-LABEL: func.func @in_place
// CHLO: chlo.scan
// CHLO-SAME: is_associative = true
func.func @in_place(%input: tensor<20xf32>) -> tensor<20xf32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<20> : tensor<i32>
  %loop:2 = stablehlo.while(%i = %one, %x = %input) : tensor<i32>, tensor<20xf32>
  cond {
    %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %back = stablehlo.subtract %i, %one : tensor<i32>
    %previous = stablehlo.dynamic_slice %x, %back, sizes = [1] : (tensor<20xf32>, tensor<i32>) -> tensor<1xf32>
    %here = stablehlo.dynamic_slice %x, %i, sizes = [1] : (tensor<20xf32>, tensor<i32>) -> tensor<1xf32>
    %sum = stablehlo.add %previous, %here : tensor<1xf32>
    %updated = stablehlo.dynamic_update_slice %x, %sum, %i : (tensor<20xf32>, tensor<1xf32>, tensor<i32>) -> tensor<20xf32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %updated : tensor<i32>, tensor<20xf32>
  }
  return %loop#1 : tensor<20xf32>
}

// -----

// CHECK-LABEL: func.func @only_the_last_state
// CHECK-NOT: stablehlo.while
// CHECK: stablehlo.reduce
// CHECK-SAME: stablehlo.xor
func.func @only_the_last_state(%x: tensor<9x1xui8>, %start: tensor<1x1xui8>) -> (tensor<i64>, tensor<1x1xui8>) {
  %zero = stablehlo.constant dense<0> : tensor<i64>
  %three = stablehlo.constant dense<3> : tensor<i64>
  %eight = stablehlo.constant dense<8> : tensor<i64>
  %loop:2 = stablehlo.while(%i = %eight, %h = %start) : tensor<i64>, tensor<1x1xui8>
  cond {
    %more = stablehlo.compare GE, %i, %zero : (tensor<i64>, tensor<i64>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %row = stablehlo.dynamic_slice %x, %i, %zero, sizes = [1, 1] : (tensor<9x1xui8>, tensor<i64>, tensor<i64>) -> tensor<1x1xui8>
    %mixed = stablehlo.xor %h, %row : tensor<1x1xui8>
    %next = stablehlo.subtract %i, %three : tensor<i64>
    stablehlo.return %next, %mixed : tensor<i64>, tensor<1x1xui8>
  }
  return %loop#0, %loop#1 : tensor<i64>, tensor<1x1xui8>
}
