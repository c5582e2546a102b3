// x[i] += x[i - 1], from the third element on. The indices count from 1, as Julia's do.
func.func @main(%x: tensor<128xf32>) -> tensor<128xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i64>
  %one = stablehlo.constant dense<1> : tensor<i64>
  %first = stablehlo.constant dense<3> : tensor<i64>
  %steps = stablehlo.constant dense<126> : tensor<i64>
  %origin = stablehlo.constant dense<1> : tensor<i32>
  %done:2 = stablehlo.while(%step = %zero, %sums = %x) : tensor<i64>, tensor<128xf32>
  cond {
    %more = stablehlo.compare LT, %step, %steps : (tensor<i64>, tensor<i64>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %i = stablehlo.add %first, %step : tensor<i64>
    %i32 = stablehlo.convert %i : (tensor<i64>) -> tensor<i32>
    %here = stablehlo.subtract %i32, %origin : tensor<i32>
    %back = stablehlo.subtract %here, %origin : tensor<i32>
    %term = stablehlo.dynamic_slice %x, %here, sizes = [1] : (tensor<128xf32>, tensor<i32>) -> tensor<1xf32>
    %previous = stablehlo.dynamic_slice %sums, %back, sizes = [1] : (tensor<128xf32>, tensor<i32>) -> tensor<1xf32>
    %sum = stablehlo.add %term, %previous : tensor<1xf32>
    %updated = stablehlo.dynamic_update_slice %sums, %sum, %here : (tensor<128xf32>, tensor<1xf32>, tensor<i32>) -> tensor<128xf32>
    %next = stablehlo.add %step, %one : tensor<i64>
    stablehlo.return %next, %updated : tensor<i64>, tensor<128xf32>
  }
  return %done#1 : tensor<128xf32>
}
