// RUN: %opt %s --split-input-file --decompose-fmod --remarks --verify-diagnostics | filecheck %s

// Without the check, a part that fails is reported and the others are still written.
// RUN: not %opt %s --split-input-file --decompose-fmod 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=ERROR < %t
// ERROR: diagnostics.mlir:19:10: error: use of undeclared SSA value name

// An expectation that is not met fails, and so does a diagnostic that nothing expects.
// RUN: not %opt %s --split-input-file --verify-diagnostics 2>&1 | filecheck %s --check-prefix=UNMET
// UNMET: diagnostics.mlir:28: error: expected remark "rewrote {{.*}} was not produced
// RUN: sed 's/undeclared SSA/other/' %s | not %opt --split-input-file --verify-diagnostics 2>&1 | filecheck %s --check-prefix=OTHER
// OTHER: <stdin>:19: error: unexpected error: use of undeclared

// CHECK: -----
// -----

func.func @broken() -> tensor<i32> {
  // expected-error @+1 {{undeclared SSA value}}
  return %missing : tensor<i32>
}

// -----

// CHECK-LABEL: func.func @rewritten
// CHECK: stablehlo.divide
func.func @rewritten(%x: tensor<i32>) -> tensor<i32> {
  %0 = stablehlo.remainder %x, %x : tensor<i32>
  // expected-remark-re @above {{rewrote {{[a-z]+}}.remainder}}
  return %0 : tensor<i32>
}
