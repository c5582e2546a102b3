// RUN: %opt %s --decompose-fmod --verify | filecheck %s
// RUN: %opt %s --decompose-fmod | not grep -E 'stablehlo.remainder|stablehlo.while|[if]64>'

// CHECK-LABEL: func.func @integers_divide
// CHECK-SAME: (%[[X:[a-z0-9]+]]: tensor<4xi32>, %[[Y:[a-z0-9]+]]: tensor<4xi32>)
// CHECK: %[[DIVISOR:.+]] = stablehlo.select %{{.+}}, %{{.+}}, %[[Y]]
// CHECK-NEXT: %[[QUOTIENT:.+]] = stablehlo.divide %[[X]], %[[DIVISOR]]
// CHECK-NEXT: %[[MULTIPLE:.+]] = stablehlo.multiply %[[QUOTIENT]], %[[DIVISOR]]
// CHECK-NEXT: %[[RESULT:.+]] = stablehlo.subtract %[[X]], %[[MULTIPLE]]
// CHECK-NEXT: return %[[RESULT]]
func.func @integers_divide(%x: tensor<4xi32>, %y: tensor<4xi32>) -> tensor<4xi32> {
  %0 = stablehlo.remainder %x, %y : tensor<4xi32>
  return %0 : tensor<4xi32>
}

// CHECK-LABEL: func.func @an_integer_power_of_two_masks
// CHECK-NEXT: %[[MASK:.+]] = stablehlo.constant dense<7>
// CHECK-NEXT: %[[RESULT:.+]] = stablehlo.and %arg0, %[[MASK]]
// CHECK-NEXT: return %[[RESULT]]
func.func @an_integer_power_of_two_masks(%x: tensor<4xui8>) -> tensor<4xui8> {
  %eight = stablehlo.constant dense<8> : tensor<ui8>
  %y = stablehlo.broadcast_in_dim %eight, dims = [] : (tensor<ui8>) -> tensor<4xui8>
  %0 = stablehlo.remainder %x, %y : tensor<4xui8>
  return %0 : tensor<4xui8>
}

// CHECK-LABEL: func.func @floats_go_through_their_bits
// CHECK-NEXT: stablehlo.bitcast_convert %arg0 : (tensor<4xf32>) -> tensor<4xi32>
// CHECK: stablehlo.bitcast_convert %arg1 : (tensor<4xf32>) -> tensor<4xi32>
// CHECK: %[[RESULT:.+]] = stablehlo.bitcast_convert %{{.+}} : (tensor<4xi32>) -> tensor<4xf32>
// CHECK-NEXT: return %[[RESULT]]
func.func @floats_go_through_their_bits(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.remainder %x, %y : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func.func @a_float_power_of_two_needs_no_product
// CHECK-NOT: stablehlo.multiply
// CHECK: return
func.func @a_float_power_of_two_needs_no_product(%x: tensor<4xbf16>) -> tensor<4xbf16> {
  %y = stablehlo.constant dense<0.25> : tensor<4xbf16>
  %0 = stablehlo.remainder %x, %y : tensor<4xbf16>
  return %0 : tensor<4xbf16>
}

// CHECK-LABEL: func.func @dynamic_shapes
// CHECK: stablehlo.get_dimension_size
// CHECK: return %{{.+}} : tensor<?x2xf16>
func.func @dynamic_shapes(%x: tensor<?x2xf16>, %y: tensor<?x2xf16>) -> tensor<?x2xf16> {
  %0 = stablehlo.remainder %x, %y : tensor<?x2xf16>
  return %0 : tensor<?x2xf16>
}
