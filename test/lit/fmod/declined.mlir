// RUN: %opt %s --decompose-fmod --split-input-file --remarks --verify-diagnostics | filecheck %s
// RUN: %opt %s --decompose-fmod=mode=fast --split-input-file --remarks --verify-diagnostics | filecheck %s

// CHECK-LABEL: func.func @complex
// CHECK-NEXT: stablehlo.remainder
func.func @complex(%x: tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>> {
  // expected-remark @below {{StableHLO does not define the remainder of complex<f32>}}
  %0 = stablehlo.remainder %x, %x : tensor<4xcomplex<f32>>
  return %0 : tensor<4xcomplex<f32>>
}

// -----

// CHECK-LABEL: func.func @no_nan
// CHECK-NEXT: stablehlo.remainder
func.func @no_nan(%x: tensor<4xf4E2M1FN>) -> tensor<4xf4E2M1FN> {
  // expected-remark @below {{f4E2M1FN lacks a zero or a NaN}}
  %0 = stablehlo.remainder %x, %x : tensor<4xf4E2M1FN>
  return %0 : tensor<4xf4E2M1FN>
}
