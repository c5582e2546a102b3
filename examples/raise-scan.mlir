// PASS: --raise-scan="form=reduce-window"
// for i in 1..7: x[i] += x[i - 1]
func.func @main(%input: tensor<8xi32>) -> tensor<8xi32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<8> : tensor<i32>
  %loop:2 = stablehlo.while(%i = %one, %x = %input) : tensor<i32>, tensor<8xi32>
  cond {
    %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %back = stablehlo.subtract %i, %one : tensor<i32>
    %previous = stablehlo.dynamic_slice %x, %back, sizes = [1] : (tensor<8xi32>, tensor<i32>) -> tensor<1xi32>
    %here = stablehlo.dynamic_slice %x, %i, sizes = [1] : (tensor<8xi32>, tensor<i32>) -> tensor<1xi32>
    %sum = stablehlo.add %previous, %here : tensor<1xi32>
    %updated = stablehlo.dynamic_update_slice %x, %sum, %i : (tensor<8xi32>, tensor<1xi32>, tensor<i32>) -> tensor<8xi32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %updated : tensor<i32>, tensor<8xi32>
  }
  return %loop#1 : tensor<8xi32>
}
