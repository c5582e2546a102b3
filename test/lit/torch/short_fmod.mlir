// RUN: %opt %s --decompose-fmod=mode=fast | filecheck %s
// RUN: %opt %s --decompose-fmod --remarks 2>&1 >/dev/null | filecheck %s --check-prefix=EXACT

// EXACT-DAG: declined torch.aten.fmod.Tensor: the Torch dialect has no exact form for floats
// EXACT-DAG: rewrote torch.aten.fmod.Tensor

// CHECK-LABEL: func.func @floats(
// CHECK: %[[QUOTIENT:.+]] = torch.aten.div.Tensor %arg0, %arg1
// CHECK: %[[WHOLE:.+]] = torch.aten.trunc %[[QUOTIENT]]
// CHECK: %[[MULTIPLE:.+]] = torch.aten.mul.Tensor %[[WHOLE]], %arg1
// CHECK: torch.aten.sub.Tensor %arg0, %[[MULTIPLE]]
func.func @floats(%x: !torch.vtensor<[3,2],f32>, %y: !torch.vtensor<[3,2],f32>) -> !torch.vtensor<[3,2],f32> {
  %0 = torch.aten.fmod.Tensor %x, %y : !torch.vtensor<[3,2],f32>, !torch.vtensor<[3,2],f32> -> !torch.vtensor<[3,2],f32>
  return %0 : !torch.vtensor<[3,2],f32>
}

// CHECK-LABEL: func.func @integers(
// CHECK: %[[MODE:.+]] = torch.constant.str "trunc"
// CHECK: %[[QUOTIENT:.+]] = torch.aten.div.Tensor_mode %arg0, %arg1, %[[MODE]]
// CHECK-NEXT: torch.aten.mul.Tensor %[[QUOTIENT]], %arg1
func.func @integers(%x: !torch.vtensor<[3],si64>, %y: !torch.vtensor<[3],si64>) -> !torch.vtensor<[3],si64> {
  %0 = torch.aten.fmod.Tensor %x, %y : !torch.vtensor<[3],si64>, !torch.vtensor<[3],si64> -> !torch.vtensor<[3],si64>
  return %0 : !torch.vtensor<[3],si64>
}
