// UNSUPPORTED: old-bindings
// RUN: %opt %s --raise-scan --remarks 2>&1 >/dev/null | filecheck %s

// CHECK: declined chlo.scan: stablehlo.compare at {{.*}} tests the state
func.func @tests_its_state(%xs: tensor<20xf32>, %start: tensor<f32>) -> tensor<20xf32> {
  %r:2 = chlo.scan(%xs) inits (%start) dimension=0 {
  ^bb0(%x: tensor<f32>, %h: tensor<f32>):
    %sum = stablehlo.add %h, %x : tensor<f32>
    %over = stablehlo.compare GT, %sum, %x : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %square = stablehlo.multiply %sum, %sum : tensor<f32>
    %new = stablehlo.select %over, %x, %square : tensor<i1>, tensor<f32>
    stablehlo.return %new, %new : tensor<f32>, tensor<f32>
  } : (tensor<20xf32>, tensor<f32>) -> (tensor<20xf32>, tensor<f32>)
  return %r#0 : tensor<20xf32>
}

// CHECK: declined chlo.scan: stablehlo.convert at {{.*}} narrows the state from f32 to f16
func.func @narrows_its_state(%xs: tensor<20xf32>, %start: tensor<f32>) -> tensor<20xf32> {
  %r:2 = chlo.scan(%xs) inits (%start) dimension=0 {
  ^bb0(%x: tensor<f32>, %h: tensor<f32>):
    %half = stablehlo.convert %h : (tensor<f32>) -> tensor<f16>
    %back = stablehlo.convert %half : (tensor<f16>) -> tensor<f32>
    %new = stablehlo.add %back, %x : tensor<f32>
    stablehlo.return %new, %new : tensor<f32>, tensor<f32>
  } : (tensor<20xf32>, tensor<f32>) -> (tensor<20xf32>, tensor<f32>)
  return %r#0 : tensor<20xf32>
}

// CHECK: declined chlo.scan: stablehlo.add at {{.*}} may wrap around in i32
func.func @may_wrap(%xs: tensor<20xi32>, %start: tensor<i32>) -> tensor<20xi32> {
  %r:2 = chlo.scan(%xs) inits (%start) dimension=0 {
  ^bb0(%x: tensor<i32>, %h: tensor<i32>):
    %sum = stablehlo.add %h, %x : tensor<i32>
    %new = stablehlo.maximum %sum, %x : tensor<i32>
    stablehlo.return %new, %new : tensor<i32>, tensor<i32>
  } : (tensor<20xi32>, tensor<i32>) -> (tensor<20xi32>, tensor<i32>)
  return %r#0 : tensor<20xi32>
}

// CHECK: declined chlo.scan: the address of stablehlo.dynamic_slice at {{.*}} depends on the state
func.func @chases_pointers(%xs: tensor<20x100000xi32>, %start: tensor<i32>) -> tensor<20xi32> {
  %r:2 = chlo.scan(%xs) inits (%start) dimension=0 {
  ^bb0(%x: tensor<100000xi32>, %h: tensor<i32>):
    %next = stablehlo.dynamic_slice %x, %h, sizes = [1] : (tensor<100000xi32>, tensor<i32>) -> tensor<1xi32>
    %new = stablehlo.reshape %next : (tensor<1xi32>) -> tensor<i32>
    stablehlo.return %new, %new : tensor<i32>, tensor<i32>
  } : (tensor<20x100000xi32>, tensor<i32>) -> (tensor<20xi32>, tensor<i32>)
  return %r#0 : tensor<20xi32>
}

// CHECK: declined chlo.scan: 129 elements of its state mix with each other
func.func @mixes_too_many(%xs: tensor<20x129x129xf32>, %start: tensor<129xf32>) -> tensor<20x129xf32> {
  %r:2 = chlo.scan(%xs) inits (%start) dimension=0 {
  ^bb0(%x: tensor<129x129xf32>, %h: tensor<129xf32>):
    %new = stablehlo.dot_general %x, %h, contracting_dims = [1] x [0] : (tensor<129x129xf32>, tensor<129xf32>) -> tensor<129xf32>
    stablehlo.return %new, %new : tensor<129xf32>, tensor<129xf32>
  } : (tensor<20x129x129xf32>, tensor<129xf32>) -> (tensor<20x129xf32>, tensor<129xf32>)
  return %r#0 : tensor<20x129xf32>
}

// CHECK: declined chlo.scan: raising it takes {{.*}} over max-work=1000000
func.func @too_much_work(%xs: tensor<1024x128x128xf32>, %start: tensor<128xf32>) -> tensor<1024x128xf32> {
  %r:2 = chlo.scan(%xs) inits (%start) dimension=0 {
  ^bb0(%x: tensor<128x128xf32>, %h: tensor<128xf32>):
    %new = stablehlo.dot_general %x, %h, contracting_dims = [1] x [0] : (tensor<128x128xf32>, tensor<128xf32>) -> tensor<128xf32>
    stablehlo.return %new, %new : tensor<128xf32>, tensor<128xf32>
  } : (tensor<1024x128x128xf32>, tensor<128xf32>) -> (tensor<1024x128xf32>, tensor<128xf32>)
  return %r#0 : tensor<1024x128xf32>
}

// CHECK: declined chlo.scan: all 20 steps at once need {{.*}} over max-scratch=512
func.func @too_much_memory(%xs: tensor<20x8000000xcomplex<f32>>, %start: tensor<f32>) -> tensor<20xf32> {
  %r:2 = chlo.scan(%xs) inits (%start) dimension=0 {
  ^bb0(%x: tensor<8000000xcomplex<f32>>, %h: tensor<f32>):
    %spectrum = stablehlo.fft %x, type = FFT, length = [8000000] : (tensor<8000000xcomplex<f32>>) -> tensor<8000000xcomplex<f32>>
    %first = stablehlo.slice %spectrum [0:1] : (tensor<8000000xcomplex<f32>>) -> tensor<1xcomplex<f32>>
    %real = stablehlo.real %first : (tensor<1xcomplex<f32>>) -> tensor<1xf32>
    %new = stablehlo.reshape %real : (tensor<1xf32>) -> tensor<f32>
    stablehlo.return %new, %new : tensor<f32>, tensor<f32>
  } : (tensor<20x8000000xcomplex<f32>>, tensor<f32>) -> (tensor<20xf32>, tensor<f32>)
  return %r#0 : tensor<20xf32>
}

// CHECK: declined chlo.scan: stablehlo.custom_call at {{.*}} may have an effect
func.func @has_an_effect(%xs: tensor<20xf32>, %start: tensor<f32>) -> tensor<20xf32> {
  %r:2 = chlo.scan(%xs) inits (%start) dimension=0 {
  ^bb0(%x: tensor<f32>, %h: tensor<f32>):
    %new = stablehlo.custom_call @log(%h) {has_side_effect = true} : (tensor<f32>) -> tensor<f32>
    stablehlo.return %new, %new : tensor<f32>, tensor<f32>
  } : (tensor<20xf32>, tensor<f32>) -> (tensor<20xf32>, tensor<f32>)
  return %r#0 : tensor<20xf32>
}

// CHECK: declined chlo.scan: it is marked to be left alone
func.func @is_marked(%xs: tensor<20xi32>, %start: tensor<i32>) -> tensor<20xi32> {
  %r:2 = chlo.scan(%xs) inits (%start) dimension=0 attributes {mhlo.frontend_attributes = {raise_scan = "false"}} {
  ^bb0(%x: tensor<i32>, %h: tensor<i32>):
    %new = stablehlo.add %h, %x : tensor<i32>
    stablehlo.return %new, %new : tensor<i32>, tensor<i32>
  } : (tensor<20xi32>, tensor<i32>) -> (tensor<20xi32>, tensor<i32>)
  return %r#0 : tensor<20xi32>
}
