// UNSUPPORTED: old-bindings
// RUN: %opt %s --raise-scan=reassociate=false --remarks 2>&1 >/dev/null | filecheck %s --check-prefix=EXACT
// RUN: %opt %s --raise-scan=f64=false --remarks 2>&1 >/dev/null | filecheck %s --check-prefix=NARROW
// RUN: %opt %s --raise-scan=target=cpu --remarks 2>&1 >/dev/null | filecheck %s --check-prefix=CPU

// EXACT: declined chlo.scan: a scan would reorder the float arithmetic of stablehlo.dot_general
// NARROW: declined chlo.scan: products of its matrices in f32 may cancel
// CPU: declined chlo.scan: on a CPU its 23 steps are as fast or faster as a loop
func.func @depends_on_options(%xs: tensor<23x2x2xf32>, %start: tensor<2xf32>) -> tensor<23x2xf32> {
  %r:2 = chlo.scan(%xs) inits (%start) dimension=0 {
  ^bb0(%x: tensor<2x2xf32>, %h: tensor<2xf32>):
    %new = stablehlo.dot_general %x, %h, contracting_dims = [1] x [0] : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2xf32>
    stablehlo.return %new, %new : tensor<2xf32>, tensor<2xf32>
  } : (tensor<23x2x2xf32>, tensor<2xf32>) -> (tensor<23x2xf32>, tensor<2xf32>)
  return %r#0 : tensor<23x2xf32>
}
