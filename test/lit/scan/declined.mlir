// RUN: %opt %s --raise-scan --remarks 2>&1 >/dev/null | filecheck %s
// RUN: %opt %s --legalize=illegal=while --verify | filecheck %s --check-prefix=UNROLLED

// CHECK: declined stablehlo.while: the step is not linear or associative in its state, because of stablehlo.tanh at 14:13
// UNROLLED-COUNT-3: stablehlo.tanh
func.func @main(%start: tensor<f32>) -> tensor<f32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<3> : tensor<i32>
  %loop:2 = stablehlo.while(%i = %one, %h = %start) : tensor<i32>, tensor<f32>
  cond {
    %more = stablehlo.compare LE, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %bent = stablehlo.tanh %h : tensor<f32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %bent : tensor<i32>, tensor<f32>
  }
  return %loop#1 : tensor<f32>
}
