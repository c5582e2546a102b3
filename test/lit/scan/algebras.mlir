// UNSUPPORTED: old-bindings
// RUN: %opt %s --raise-scan --remarks 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=REMARK <%t

// REMARK: scan (sum, blocks of 8)
// CHECK-LABEL: func.func @sum
// CHECK: stablehlo.slice {{.*}} [7:24:8]
// CHECK: stablehlo.add
func.func @sum(%xs: tensor<20xf32>, %start: tensor<f32>) -> tensor<20xf32> {
  %r:2 = chlo.scan(%xs) inits (%start) dimension=0 {
  ^bb0(%x: tensor<f32>, %h: tensor<f32>):
    %new = stablehlo.add %h, %x : tensor<f32>
    stablehlo.return %new, %new : tensor<f32>, tensor<f32>
  } : (tensor<20xf32>, tensor<f32>) -> (tensor<20xf32>, tensor<f32>)
  return %r#0 : tensor<20xf32>
}

// REMARK: scan (xor-and, blocks of 8)
// CHECK-LABEL: func.func @bitwise
// CHECK: stablehlo.xor
func.func @bitwise(%xs: tensor<20xi32>, %start: tensor<i32>) -> tensor<20xi32> {
  %r:2 = chlo.scan(%xs) inits (%start) dimension=0 {
  ^bb0(%x: tensor<i32>, %h: tensor<i32>):
    %kept = stablehlo.and %h, %x : tensor<i32>
    %new = stablehlo.not %kept : tensor<i32>
    stablehlo.return %new, %new : tensor<i32>, tensor<i32>
  } : (tensor<20xi32>, tensor<i32>) -> (tensor<20xi32>, tensor<i32>)
  return %r#0 : tensor<20xi32>
}

// REMARK: scan (hold, blocks of 8)
// CHECK-LABEL: func.func @hold
// CHECK: stablehlo.select
// CHECK: stablehlo.and
func.func @hold(%xs: tensor<20xf32>, %start: tensor<f32>) -> tensor<20xf32> {
  %r:2 = chlo.scan(%xs) inits (%start) dimension=0 {
  ^bb0(%x: tensor<f32>, %h: tensor<f32>):
    %known = stablehlo.is_finite %x : (tensor<f32>) -> tensor<i1>
    %new = stablehlo.select %known, %x, %h : tensor<i1>, tensor<f32>
    stablehlo.return %new, %new : tensor<f32>, tensor<f32>
  } : (tensor<20xf32>, tensor<f32>) -> (tensor<20xf32>, tensor<f32>)
  return %r#0 : tensor<20xf32>
}

// REMARK: scan (affine, blocks of 8)
// CHECK-LABEL: func.func @constant_coefficient
// CHECK: dense<3.906250e-03>
func.func @constant_coefficient(%xs: tensor<20xf32>, %start: tensor<f32>) -> tensor<20xf32> {
  %r:2 = chlo.scan(%xs) inits (%start) dimension=0 {
  ^bb0(%x: tensor<f32>, %h: tensor<f32>):
    %half = stablehlo.constant dense<0.5> : tensor<f32>
    %less = stablehlo.multiply %h, %half : tensor<f32>
    %new = stablehlo.add %less, %x : tensor<f32>
    stablehlo.return %new, %new : tensor<f32>, tensor<f32>
  } : (tensor<20xf32>, tensor<f32>) -> (tensor<20xf32>, tensor<f32>)
  return %r#0 : tensor<20xf32>
}

// REMARK: scan (affine, blocks of 8)
// CHECK-LABEL: func.func @run_time_coefficient
// CHECK: stablehlo.reduce{{.*}} stablehlo.multiply {{.*}} -> tensor<5xf64>
func.func @run_time_coefficient(%xs: tensor<40xf32>, %start: tensor<f32>) -> tensor<40xf32> {
  %r:2 = chlo.scan(%xs) inits (%start) dimension=0 {
  ^bb0(%x: tensor<f32>, %h: tensor<f32>):
    %gated = stablehlo.multiply %h, %x : tensor<f32>
    %new = stablehlo.add %gated, %x : tensor<f32>
    stablehlo.return %new, %new : tensor<f32>, tensor<f32>
  } : (tensor<40xf32>, tensor<f32>) -> (tensor<40xf32>, tensor<f32>)
  return %r#0 : tensor<40xf32>
}

// REMARK: scan (affine of order 2, blocks of 4)
// CHECK-LABEL: func.func @matrix
// CHECK: stablehlo.reduce{{.*}} -> tensor<5x2x2xf64>
func.func @matrix(%xs: tensor<20x2x2xf32>, %start: tensor<2xf32>) -> tensor<20x2xf32> {
  %r:2 = chlo.scan(%xs) inits (%start) dimension=0 {
  ^bb0(%x: tensor<2x2xf32>, %h: tensor<2xf32>):
    %new = stablehlo.dot_general %x, %h, contracting_dims = [1] x [0] : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2xf32>
    stablehlo.return %new, %new : tensor<2xf32>, tensor<2xf32>
  } : (tensor<20x2x2xf32>, tensor<2xf32>) -> (tensor<20x2xf32>, tensor<2xf32>)
  return %r#0 : tensor<20x2xf32>
}

// REMARK: scan (max-plus, blocks of 8)
// CHECK-LABEL: func.func @max_plus
// CHECK: stablehlo.add
// CHECK: stablehlo.maximum
func.func @max_plus(%xs: tensor<20xf32>, %start: tensor<f32>) -> tensor<20xf32> {
  %r:2 = chlo.scan(%xs) inits (%start) dimension=0 {
  ^bb0(%x: tensor<f32>, %h: tensor<f32>):
    %longer = stablehlo.add %h, %x : tensor<f32>
    %new = stablehlo.maximum %longer, %x : tensor<f32>
    stablehlo.return %new, %new : tensor<f32>, tensor<f32>
  } : (tensor<20xf32>, tensor<f32>) -> (tensor<20xf32>, tensor<f32>)
  return %r#0 : tensor<20xf32>
}

// REMARK: scan (clamped sum, blocks of 8)
// CHECK-LABEL: func.func @clamped_sum
// CHECK: stablehlo.maximum
// CHECK: stablehlo.minimum
func.func @clamped_sum(%xs: tensor<20xf32>, %start: tensor<f32>) -> tensor<20xf32> {
  %r:2 = chlo.scan(%xs) inits (%start) dimension=0 {
  ^bb0(%x: tensor<f32>, %h: tensor<f32>):
    %low = stablehlo.constant dense<0.0> : tensor<f32>
    %high = stablehlo.constant dense<1.0> : tensor<f32>
    %sum = stablehlo.add %h, %x : tensor<f32>
    %new = stablehlo.clamp %low, %sum, %high : tensor<f32>
    stablehlo.return %new, %new : tensor<f32>, tensor<f32>
  } : (tensor<20xf32>, tensor<f32>) -> (tensor<20xf32>, tensor<f32>)
  return %r#0 : tensor<20xf32>
}

// REMARK: scan (choice, blocks of 8)
// CHECK-LABEL: func.func @choice
// CHECK: stablehlo.compare GT
// CHECK: stablehlo.select
func.func @choice(%xs: tensor<20xf32>, %start: tensor<f32>) -> tensor<20xf32> {
  %r:2 = chlo.scan(%xs) inits (%start) dimension=0 {
  ^bb0(%x: tensor<f32>, %h: tensor<f32>):
    %wins = stablehlo.compare GT, %x, %h : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %new = stablehlo.select %wins, %x, %h : tensor<i1>, tensor<f32>
    stablehlo.return %new, %new : tensor<f32>, tensor<f32>
  } : (tensor<20xf32>, tensor<f32>) -> (tensor<20xf32>, tensor<f32>)
  return %r#0 : tensor<20xf32>
}
