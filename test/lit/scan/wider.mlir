// RUN: %opt %s --raise-scan --remarks 2>&1 >/dev/null | filecheck %s
// RUN: %opt %s --raise-scan | filecheck %s --check-prefix=IR

// Only the loop over chunks is left.
// IR-NOT: stablehlo.while
// IR-LABEL: func.func @symbolic_length
// IR: stablehlo.while
// IR-NOT: stablehlo.while

// CHECK: a reduction (log semiring)
func.func @log_semiring(%xs: tensor<12xf32>, %start: tensor<f32>) -> tensor<f32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<12> : tensor<i32>
  %loop:2 = stablehlo.while(%i = %zero, %h = %start) : tensor<i32>, tensor<f32>
  cond {
    %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %row = stablehlo.dynamic_slice %xs, %i, sizes = [1] : (tensor<12xf32>, tensor<i32>) -> tensor<1xf32>
    %x = stablehlo.reshape %row : (tensor<1xf32>) -> tensor<f32>
    %p = stablehlo.exponential %h : tensor<f32>
    %q = stablehlo.exponential %x : tensor<f32>
    %sum = stablehlo.add %p, %q : tensor<f32>
    %new = stablehlo.log %sum : tensor<f32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %new : tensor<i32>, tensor<f32>
  }
  return %loop#1 : tensor<f32>
}

// CHECK: a reduction (Möbius)
func.func @continued_fraction(%xs: tensor<12xf32>, %start: tensor<f32>) -> tensor<f32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<12> : tensor<i32>
  %loop:2 = stablehlo.while(%i = %zero, %h = %start) : tensor<i32>, tensor<f32>
  cond {
    %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %row = stablehlo.dynamic_slice %xs, %i, sizes = [1] : (tensor<12xf32>, tensor<i32>) -> tensor<1xf32>
    %x = stablehlo.reshape %row : (tensor<1xf32>) -> tensor<f32>
    %sum = stablehlo.add %h, %x : tensor<f32>
    %new = stablehlo.divide %x, %sum : tensor<f32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %new : tensor<i32>, tensor<f32>
  }
  return %loop#1 : tensor<f32>
}

// CHECK: a reduction (linear up to scale of order 2)
func.func @normalized(%a: tensor<2x2xf32>, %start: tensor<2xf32>) -> tensor<2xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<12> : tensor<i32>
  %nothing = stablehlo.constant dense<0.0> : tensor<f32>
  %loop:2 = stablehlo.while(%i = %zero, %h = %start) : tensor<i32>, tensor<2xf32>
  cond {
    %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %y = stablehlo.dot_general %a, %h, contracting_dims = [1] x [0] : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2xf32>
    %sum = stablehlo.reduce(%y init: %nothing) applies stablehlo.add across dimensions = [0] : (tensor<2xf32>, tensor<f32>) -> tensor<f32>
    %sums = stablehlo.broadcast_in_dim %sum, dims = [] : (tensor<f32>) -> tensor<2xf32>
    %new = stablehlo.divide %y, %sums : tensor<2xf32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %new : tensor<i32>, tensor<2xf32>
  }
  return %loop#1 : tensor<2xf32>
}

// CHECK: a reduction (scaled clamp)
func.func @envelope(%xs: tensor<12xf32>, %start: tensor<f32>) -> tensor<f32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<12> : tensor<i32>
  %decay = stablehlo.constant dense<0.99> : tensor<f32>
  %loop:2 = stablehlo.while(%i = %zero, %h = %start) : tensor<i32>, tensor<f32>
  cond {
    %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %row = stablehlo.dynamic_slice %xs, %i, sizes = [1] : (tensor<12xf32>, tensor<i32>) -> tensor<1xf32>
    %x = stablehlo.reshape %row : (tensor<1xf32>) -> tensor<f32>
    %faded = stablehlo.multiply %h, %decay : tensor<f32>
    %new = stablehlo.maximum %faded, %x : tensor<f32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %new : tensor<i32>, tensor<f32>
  }
  return %loop#1 : tensor<f32>
}

// CHECK: a reduction (automaton of 3 states)
func.func @back_pointers(%pointers: tensor<12x3xi32>, %start: tensor<i32>) -> tensor<i32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<12> : tensor<i32>
  %loop:2 = stablehlo.while(%i = %zero, %h = %start) : tensor<i32>, tensor<i32>
  cond {
    %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %cell = stablehlo.dynamic_slice %pointers, %i, %h, sizes = [1, 1] : (tensor<12x3xi32>, tensor<i32>, tensor<i32>) -> tensor<1x1xi32>
    %new = stablehlo.reshape %cell : (tensor<1x1xi32>) -> tensor<i32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %new : tensor<i32>, tensor<i32>
  }
  return %loop#1 : tensor<i32>
}

// CHECK: a scatter (add)
func.func @histogram(%xs: tensor<12xi32>, %start: tensor<5xi32>) -> tensor<5xi32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<12> : tensor<i32>
  %ones = stablehlo.constant dense<1> : tensor<1xi32>
  %loop:2 = stablehlo.while(%i = %zero, %h = %start) : tensor<i32>, tensor<5xi32>
  cond {
    %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %row = stablehlo.dynamic_slice %xs, %i, sizes = [1] : (tensor<12xi32>, tensor<i32>) -> tensor<1xi32>
    %x = stablehlo.reshape %row : (tensor<1xi32>) -> tensor<i32>
    %old = stablehlo.dynamic_slice %h, %x, sizes = [1] : (tensor<5xi32>, tensor<i32>) -> tensor<1xi32>
    %count = stablehlo.add %old, %ones : tensor<1xi32>
    %new = stablehlo.dynamic_update_slice %h, %count, %x : (tensor<5xi32>, tensor<1xi32>, tensor<i32>) -> tensor<5xi32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %new : tensor<i32>, tensor<5xi32>
  }
  return %loop#1 : tensor<5xi32>
}

// CHECK: at most 12 steps, of which those not taken are masked
func.func @capped_count(%xs: tensor<12xf32>, %start: tensor<f32>, %n: tensor<i32>) -> tensor<f32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<12> : tensor<i32>
  %count = stablehlo.minimum %n, %end : tensor<i32>
  %loop:2 = stablehlo.while(%i = %zero, %h = %start) : tensor<i32>, tensor<f32>
  cond {
    %more = stablehlo.compare LT, %i, %count : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %row = stablehlo.dynamic_slice %xs, %i, sizes = [1] : (tensor<12xf32>, tensor<i32>) -> tensor<1xf32>
    %x = stablehlo.reshape %row : (tensor<1xf32>) -> tensor<f32>
    %new = stablehlo.add %h, %x : tensor<f32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %new : tensor<i32>, tensor<f32>
  }
  return %loop#1 : tensor<f32>
}

// CHECK: at most 9 steps, of which those not taken are masked
func.func @early_exit(%xs: tensor<12xf32>, %start: tensor<f32>, %limit: tensor<f32>) -> tensor<f32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<9> : tensor<i32>
  %loop:2 = stablehlo.while(%i = %zero, %h = %start) : tensor<i32>, tensor<f32>
  cond {
    %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %below = stablehlo.compare LT, %h, %limit : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %both = stablehlo.and %more, %below : tensor<i1>
    stablehlo.return %both : tensor<i1>
  } do {
    %row = stablehlo.dynamic_slice %xs, %i, sizes = [1] : (tensor<12xf32>, tensor<i32>) -> tensor<1xf32>
    %x = stablehlo.reshape %row : (tensor<1xf32>) -> tensor<f32>
    %new = stablehlo.add %h, %x : tensor<f32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %new : tensor<i32>, tensor<f32>
  }
  return %loop#1 : tensor<f32>
}

// CHECK: the loops inside it are shown the ranges of their indices
func.func @flat_nest(%start: tensor<12xi32>) -> tensor<12xi32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<3> : tensor<i32>
  %width = stablehlo.constant dense<4> : tensor<i32>
  %loop:2 = stablehlo.while(%i = %zero, %h = %start) : tensor<i32>, tensor<12xi32>
  cond {
    %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %base = stablehlo.multiply %i, %width : tensor<i32>
    %inner:2 = stablehlo.while(%j = %one, %x = %h) : tensor<i32>, tensor<12xi32> cond {
      %goes_on = stablehlo.compare LT, %j, %width : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %goes_on : tensor<i1>
    } do {
      %at = stablehlo.add %base, %j : tensor<i32>
      %back = stablehlo.subtract %at, %one : tensor<i32>
      %previous = stablehlo.dynamic_slice %x, %back, sizes = [1] : (tensor<12xi32>, tensor<i32>) -> tensor<1xi32>
      %negated = stablehlo.negate %previous : tensor<1xi32>
      %updated = stablehlo.dynamic_update_slice %x, %negated, %at : (tensor<12xi32>, tensor<1xi32>, tensor<i32>) -> tensor<12xi32>
      %further = stablehlo.add %j, %one : tensor<i32>
      stablehlo.return %further, %updated : tensor<i32>, tensor<12xi32>
    }
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %inner#1 : tensor<i32>, tensor<12xi32>
  }
  return %loop#1 : tensor<12xi32>
}

// CHECK: it runs in chunks of 4096 steps
func.func @symbolic_length(%xs: tensor<?xf32>, %start: tensor<f32>) -> tensor<f32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %length = stablehlo.get_dimension_size %xs, dim = 0 : (tensor<?xf32>) -> tensor<i32>
  %loop:2 = stablehlo.while(%i = %zero, %h = %start) : tensor<i32>, tensor<f32>
  cond {
    %more = stablehlo.compare LT, %i, %length : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %row = stablehlo.dynamic_slice %xs, %i, sizes = [1] : (tensor<?xf32>, tensor<i32>) -> tensor<1xf32>
    %x = stablehlo.reshape %row : (tensor<1xf32>) -> tensor<f32>
    %new = stablehlo.add %h, %x : tensor<f32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %new : tensor<i32>, tensor<f32>
  }
  return %loop#1 : tensor<f32>
}
