// RUN: %opt %s --torch-to-stablehlo --split-input-file --verify-diagnostics

func.func @unknown_to_torch_mlir(%x: !torch.vtensor<[4,2],f32>) -> !torch.vtensor<[4,2],f32> {
  // expected-error @+1 {{cannot lower torch.aten.digamma: neither}}
  %0 = torch.operator "torch.aten.digamma"(%x) : (!torch.vtensor<[4,2],f32>) -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}

// -----

func.func @not_lowered_by_torch_mlir(%x: !torch.vtensor<[4,2],f32>) -> !torch.vtensor<[2,2,2],f32> {
  %int0 = torch.constant.int 0
  %int2 = torch.constant.int 2
  // expected-error @+1 {{cannot lower torch.aten.unfold: neither}}
  %0 = torch.aten.unfold %x, %int0, %int2, %int2 : !torch.vtensor<[4,2],f32>, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[2,2,2],f32>
  return %0 : !torch.vtensor<[2,2,2],f32>
}

// -----

func.func @declined_by_us(%x: !torch.vtensor<[3],si64>) -> !torch.vtensor<[3],si64> {
  %int0 = torch.constant.int 0
  // expected-error @+1 {{cannot lower torch.aten.fmod.Scalar: the divisor is the integer 0}}
  %0 = torch.aten.fmod.Scalar %x, %int0 : !torch.vtensor<[3],si64>, !torch.int -> !torch.vtensor<[3],si64>
  return %0 : !torch.vtensor<[3],si64>
}

// -----

func.func @torch_mlir_aborts(%x: !torch.vtensor<[],f32>) -> !torch.vtensor<[?,0],si64> {
  // expected-error @+1 {{cannot lower torch.aten.nonzero: torch-mlir crashes on it}}
  %0 = torch.aten.nonzero %x : !torch.vtensor<[],f32> -> !torch.vtensor<[?,0],si64>
  return %0 : !torch.vtensor<[?,0],si64>
}

// -----

func.func @all_at_once(%x: !torch.vtensor<[4],si64>) -> !torch.vtensor<[2,2],f32> {
  %int0 = torch.constant.int 0
  %int2 = torch.constant.int 2
  // expected-error @+1 {{cannot lower torch.aten.fmod.Scalar: the divisor is the integer 0}}
  %0 = torch.aten.fmod.Scalar %x, %int0 : !torch.vtensor<[4],si64>, !torch.int -> !torch.vtensor<[4],si64>
  // expected-error @+1 {{cannot lower torch.aten.unfold: neither}}
  %1 = torch.aten.unfold %0, %int0, %int2, %int2 : !torch.vtensor<[4],si64>, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[2,2],si64>
  // expected-error @+1 {{cannot lower torch.aten.digamma: neither}}
  %2 = torch.operator "torch.aten.digamma"(%1) : (!torch.vtensor<[2,2],si64>) -> !torch.vtensor<[2,2],f32>
  return %2 : !torch.vtensor<[2,2],f32>
}
