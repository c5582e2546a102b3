// RUN: %opt %s --split-input-file===== --cse --symbol-dce --strip-debuginfo --mlir-print-ir-before=symbol-dce,canonicalize \
// RUN:   --mlir-print-ir-after=cse --mlir-print-ir-after=symbol-dce --mlir-print-ir-after-change -o %t 2>&1 \
// RUN:   | grep Dump | filecheck %s --check-prefix=DUMP
// DUMP: Dump After cse
// DUMP-NEXT: Dump Before symbol-dce
// DUMP-NEXT: Dump Before symbol-dce
// DUMP-NOT: Dump

// RUN: %opt %s --split-input-file='// ====' --mlir-elide-elementsattrs-if-larger=3 --mlir-elide-resource-strings-if-larger=3 \
// RUN:   --mlir-print-debuginfo | filecheck %s --check-prefix=ELIDED
// ELIDED: dense_resource<__elided__> : tensor<4xi32>
// ELIDED: dense<[1, 2]>
// ELIDED: dense_resource<{{.*}}> : tensor<2xi32>
// ELIDED-NOT: 0x04

// RUN: %opt %s --emit-bytecode | %opt --mlir-print-debuginfo --mlir-print-local-scope | filecheck %s --check-prefix=LOCAL
// LOCAL: stablehlo.constant {{.*}} loc("{{.*}}mlir_opt_flags.mlir":20:8)

func.func @twice() -> (tensor<4xi32>, tensor<4xi32>, tensor<2xi32>) {
  %a = stablehlo.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
  %b = stablehlo.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
  %c = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
  return %a, %b, %c : tensor<4xi32>, tensor<4xi32>, tensor<2xi32>
}

// ====

func.func @resource() -> tensor<2xi32> {
  %a = stablehlo.constant dense_resource<blob> : tensor<2xi32>
  return %a : tensor<2xi32>
}

{-# dialect_resources: {builtin: {blob: "0x040000000100000002000000"}} #-}
