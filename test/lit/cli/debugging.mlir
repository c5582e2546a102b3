// RUN: %opt %s --decompose-fmod --cse --mlir-print-ir-before-all --mlir-print-ir-after-all -o %t 2>&1 | filecheck %s --check-prefix=DUMP
// DUMP: IR Dump Before decompose-fmod
// DUMP: stablehlo.remainder
// DUMP: IR Dump After decompose-fmod
// DUMP: stablehlo.divide
// DUMP: IR Dump Before cse
// DUMP: IR Dump After cse

// RUN: %opt %s --decompose-fmod --mlir-timing --mlir-pass-statistics -o %t 2>&1 | filecheck %s --check-prefix=REPORT
// REPORT: Execution time report
// REPORT: %) Parser
// REPORT-NEXT: %) decompose-fmod
// REPORT: (100.0%) Total
// REPORT: Pass statistics report
// REPORT: (S) 1 rewritten - ExpandIntegerRemainder

// RUN: %opt %s --decompose-fmod --mlir-print-op-generic --mlir-print-debuginfo | filecheck %s --check-prefix=GENERIC
// GENERIC: "stablehlo.divide"{{.*}} loc(#[[LOCATION:loc[0-9]*]])
// GENERIC-NEXT: "stablehlo.multiply"{{.*}} loc(#[[LOCATION]])
// GENERIC: #[[LOCATION]] = loc("model.py":12:5)

// RUN: %opt %s --decompose-fmod --remarks -o %t 2>&1 | filecheck %s --check-prefix=REMARK
// REMARK: model.py:12:5: remark: decompose-fmod rewrote stablehlo.remainder: x - (x / y) * y

func.func @main(%x: tensor<4xi32>, %y: tensor<4xi32>) -> tensor<4xi32> {
  %0 = stablehlo.remainder %x, %y : tensor<4xi32> loc("model.py":12:5)
  return %0 : tensor<4xi32>
}
