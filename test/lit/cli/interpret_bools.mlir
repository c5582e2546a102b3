// Old bindings keep a bool in one bit, and a repeated one in one byte.
// RUN: %opt %s --interpret | filecheck %s
// CHECK: [True, True, True, True, True, True, True, True, True, True, True]
// CHECK: [True, False, False, False, False, False, False, False, True, False, True]
func.func @main() -> (tensor<11xi1>, tensor<11xi1>) {
  %all = stablehlo.constant dense<true> : tensor<11xi1>
  %some = stablehlo.constant dense<[1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1]> : tensor<11xi1>
  return %all, %some : tensor<11xi1>, tensor<11xi1>
}
