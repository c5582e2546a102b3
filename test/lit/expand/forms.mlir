// Where only a form of an op is illegal, the op stays.
// RUN: %opt %s --legalize=illegal=pad.interior,convolution.transposed,reduce.custom_init,and:integer,or:integer --verify | filecheck %s

// CHECK-LABEL: func.func @gaps_become_edges
// CHECK: %[[ROWS:.+]] = stablehlo.pad {{.*}} high = [0, 2], interior = [0, 0]
// CHECK-NEXT: %[[FLAT:.+]] = stablehlo.reshape %[[ROWS]]
// CHECK-NEXT: %[[ALL:.+]] = stablehlo.pad %[[FLAT]], {{.*}} low = [1], high = [0], interior = [0]
// CHECK-NEXT: stablehlo.slice %[[ALL]] [0:8]
func.func @gaps_become_edges(%x: tensor<3xf32>, %fill: tensor<f32>) -> tensor<8xf32> {
  %0 = stablehlo.pad %x, %fill, low = [1], high = [0], interior = [2] : (tensor<3xf32>, tensor<f32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// CHECK-LABEL: func.func @transposed_convolution
// CHECK: stablehlo.pad
// CHECK: stablehlo.convolution{{.*}}lhs_dilate = [1]{{.*}}(tensor<1x1x5xf32>, tensor<1x1x2xf32>)
func.func @transposed_convolution(%x: tensor<1x1x3xf32>, %w: tensor<1x1x2xf32>) -> tensor<1x1x4xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {lhs_dilate = [2]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x1x3xf32>, tensor<1x1x2xf32>) -> tensor<1x1x4xf32>
  return %0 : tensor<1x1x4xf32>
}

// CHECK-LABEL: func.func @initial_value
// CHECK: %[[LEAST:.+]] = stablehlo.constant dense<0xFF800000>
// CHECK-NEXT: %[[MAX:.+]] = stablehlo.reduce(%arg0 init: %[[LEAST]])
// CHECK-NEXT: stablehlo.maximum %arg1, %[[MAX]]
func.func @initial_value(%x: tensor<5xf32>, %floor: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.reduce(%x init: %floor) applies stablehlo.maximum across dimensions = [0]
    : (tensor<5xf32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// The op is illegal on i64 too, so it is not widened first.
// CHECK-LABEL: func.func @mask
// CHECK-NOT: i64
// CHECK: %[[HIGH:.+]] = stablehlo.shift_right_arithmetic %arg0
// CHECK: %[[ROUNDED:.+]] = stablehlo.multiply %[[HIGH]]
// CHECK-NEXT: stablehlo.subtract %arg0, %[[ROUNDED]]
func.func @mask(%x: tensor<4xi32>) -> tensor<4xi32> {
  %mask = stablehlo.constant dense<15> : tensor<4xi32>
  %0 = stablehlo.and %x, %mask : tensor<4xi32>
  return %0 : tensor<4xi32>
}
