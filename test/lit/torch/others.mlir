// RUN: %opt %s --torch-to-stablehlo --verify | filecheck %s

// CHECK-LABEL: func.func @fmod(
// CHECK: %[[REST:.+]] = stablehlo.remainder
// CHECK-NEXT: return %[[REST]]
func.func @fmod(%x: !torch.vtensor<[2,1],si32>, %y: !torch.vtensor<[3],f32>) -> !torch.vtensor<[2,3],f32> {
  %0 = torch.aten.fmod.Tensor %x, %y : !torch.vtensor<[2,1],si32>, !torch.vtensor<[3],f32> -> !torch.vtensor<[2,3],f32>
  return %0 : !torch.vtensor<[2,3],f32>
}

// CHECK-LABEL: func.func @remainder(
// CHECK: %[[REST:.+]] = stablehlo.remainder %{{.+}}, %arg0
// CHECK: %[[MOVED:.+]] = stablehlo.add %[[REST]], %arg0
// CHECK: stablehlo.select %{{.+}}, %[[MOVED]], %[[REST]]
func.func @remainder(%y: !torch.vtensor<[3],si64>) -> !torch.vtensor<[3],si64> {
  %int-7 = torch.constant.int -7
  %0 = torch.operator "torch.aten.remainder.Scalar_Tensor"(%int-7, %y) : (!torch.int, !torch.vtensor<[3],si64>) -> !torch.vtensor<[3],si64>
  return %0 : !torch.vtensor<[3],si64>
}

// CHECK-LABEL: func.func @floor_division(
// CHECK: stablehlo.remainder
// CHECK: stablehlo.floor
func.func @floor_division(%x: !torch.vtensor<[3,2],f32>, %y: !torch.vtensor<[3,2],f32>) -> !torch.vtensor<[3,2],f32> {
  %floor = torch.constant.str "floor"
  %0 = torch.aten.div.Tensor_mode %x, %y, %floor : !torch.vtensor<[3,2],f32>, !torch.vtensor<[3,2],f32>, !torch.str -> !torch.vtensor<[3,2],f32>
  return %0 : !torch.vtensor<[3,2],f32>
}

// CHECK-LABEL: func.func @index(
// CHECK: stablehlo.select
// CHECK: stablehlo.gather
func.func @index(%x: !torch.vtensor<[4,2],f32>, %i: !torch.vtensor<[3],si64>) -> !torch.vtensor<[3,2],f32> {
  %indices = torch.prim.ListConstruct %i : (!torch.vtensor<[3],si64>) -> !torch.list<optional<vtensor>>
  %0 = torch.aten.index.Tensor %x, %indices : !torch.vtensor<[4,2],f32>, !torch.list<optional<vtensor>> -> !torch.vtensor<[3,2],f32>
  return %0 : !torch.vtensor<[3,2],f32>
}

// CHECK-LABEL: func.func @take(
// CHECK: (tensor<8xf32>, tensor<3xi64>) -> tensor<3xf32>
func.func @take(%x: !torch.vtensor<[4,2],f32>, %i: !torch.vtensor<[3],si64>) -> !torch.vtensor<[3],f32> {
  %0 = torch.operator "torch.aten.take"(%x, %i) : (!torch.vtensor<[4,2],f32>, !torch.vtensor<[3],si64>) -> !torch.vtensor<[3],f32>
  return %0 : !torch.vtensor<[3],f32>
}

// CHECK-LABEL: func.func @index_select(
// CHECK: slice_sizes = array<i64: 1, 2>
func.func @index_select(%x: !torch.vtensor<[4,2],f32>, %i: !torch.vtensor<[3],si64>) -> !torch.vtensor<[3,2],f32> {
  %int0 = torch.constant.int 0
  %0 = torch.aten.index_select %x, %int0, %i : !torch.vtensor<[4,2],f32>, !torch.int, !torch.vtensor<[3],si64> -> !torch.vtensor<[3,2],f32>
  return %0 : !torch.vtensor<[3,2],f32>
}

// CHECK-LABEL: func.func @gather(
// CHECK: operand_batching_dims = [1]
func.func @gather(%x: !torch.vtensor<[4,2],f32>, %i: !torch.vtensor<[3,2],si64>) -> !torch.vtensor<[3,2],f32> {
  %int0 = torch.constant.int 0
  %false = torch.constant.bool false
  %0 = torch.aten.gather %x, %int0, %i, %false : !torch.vtensor<[4,2],f32>, !torch.int, !torch.vtensor<[3,2],si64>, !torch.bool -> !torch.vtensor<[3,2],f32>
  return %0 : !torch.vtensor<[3,2],f32>
}

// CHECK-LABEL: func.func @embedding(
// CHECK: "stablehlo.gather"(%arg0, %arg1)
func.func @embedding(%x: !torch.vtensor<[4,2],f32>, %i: !torch.vtensor<[3],si64>) -> !torch.vtensor<[3,2],f32> {
  %int-1 = torch.constant.int -1
  %false = torch.constant.bool false
  %0 = torch.aten.embedding %x, %i, %int-1, %false, %false : !torch.vtensor<[4,2],f32>, !torch.vtensor<[3],si64>, !torch.int, !torch.bool, !torch.bool -> !torch.vtensor<[3,2],f32>
  return %0 : !torch.vtensor<[3,2],f32>
}

// CHECK-LABEL: func.func @bag(
// CHECK: stablehlo.gather
// CHECK: stablehlo.maximum
func.func @bag(%x: !torch.vtensor<[4,2],f32>, %i: !torch.vtensor<[3],si64>, %offsets: !torch.vtensor<[2],si64>) -> (!torch.vtensor<[2,2],f32>, !torch.vtensor<[3],si64>, !torch.vtensor<[2],si64>, !torch.vtensor<[2,2],si64>) {
  %false = torch.constant.bool false
  %int2 = torch.constant.int 2
  %none = torch.constant.none
  %int-1 = torch.constant.int -1
  %0, %1, %2, %3 = torch.aten._embedding_bag %x, %i, %offsets, %false, %int2, %false, %none, %false, %int-1 : !torch.vtensor<[4,2],f32>, !torch.vtensor<[3],si64>, !torch.vtensor<[2],si64>, !torch.bool, !torch.int, !torch.bool, !torch.none, !torch.bool, !torch.int -> !torch.vtensor<[2,2],f32>, !torch.vtensor<[3],si64>, !torch.vtensor<[2],si64>, !torch.vtensor<[2,2],si64>
  return %0, %1, %2, %3 : !torch.vtensor<[2,2],f32>, !torch.vtensor<[3],si64>, !torch.vtensor<[2],si64>, !torch.vtensor<[2,2],si64>
}

// CHECK-LABEL: func.func @masked_scatter(
// CHECK: stablehlo.gather
// CHECK: stablehlo.select
func.func @masked_scatter(%x: !torch.vtensor<[4,2],f32>, %m: !torch.vtensor<[2],i1>, %v: !torch.vtensor<[3,2],f32>) -> !torch.vtensor<[4,2],f32> {
  %0 = torch.aten.masked_scatter %x, %m, %v : !torch.vtensor<[4,2],f32>, !torch.vtensor<[2],i1>, !torch.vtensor<[3,2],f32> -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}

// CHECK-LABEL: func.func @slice_scatter(
// CHECK: stablehlo.concatenate %{{.+}}, %arg1, %{{.+}}, dim = 0
func.func @slice_scatter(%x: !torch.vtensor<[4,2],f32>, %v: !torch.vtensor<[2,2],f32>) -> !torch.vtensor<[4,2],f32> {
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %int3 = torch.constant.int 3
  %0 = torch.aten.slice_scatter %x, %v, %int0, %int1, %int3, %int1 : !torch.vtensor<[4,2],f32>, !torch.vtensor<[2,2],f32>, !torch.int, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}

// CHECK-LABEL: func.func @select_scatter(
// CHECK: update_window_dims = [0], inserted_window_dims = [0]
func.func @select_scatter(%x: !torch.vtensor<[4,2],f32>, %v: !torch.vtensor<[2],f32>) -> !torch.vtensor<[4,2],f32> {
  %int0 = torch.constant.int 0
  %int-1 = torch.constant.int -1
  %0 = torch.aten.select_scatter %x, %v, %int0, %int-1 : !torch.vtensor<[4,2],f32>, !torch.vtensor<[2],f32>, !torch.int, !torch.int -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}

// CHECK-LABEL: func.func @select(
// CHECK: stablehlo.slice %arg0 [3:4, 0:2]
func.func @select(%x: !torch.vtensor<[4,2],f32>) -> !torch.vtensor<[2],f32> {
  %int0 = torch.constant.int 0
  %int-1 = torch.constant.int -1
  %0 = torch.aten.select.int %x, %int0, %int-1 : !torch.vtensor<[4,2],f32>, !torch.int, !torch.int -> !torch.vtensor<[2],f32>
  return %0 : !torch.vtensor<[2],f32>
}

// CHECK-LABEL: func.func @empty_slice(
// CHECK: stablehlo.constant dense<> : tensor<0x2xf32>
func.func @empty_slice(%x: !torch.vtensor<[4,2],f32>) -> !torch.vtensor<[0,2],f32> {
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %0 = torch.aten.slice.Tensor %x, %int0, %int0, %int0, %int1 : !torch.vtensor<[4,2],f32>, !torch.int, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[0,2],f32>
  return %0 : !torch.vtensor<[0,2],f32>
}

// CHECK-LABEL: func.func @run_time_slice(
// CHECK-SAME: %arg1: tensor<i64>, %arg2: tensor<i64>
// CHECK: stablehlo.dynamic_slice %arg0
func.func @run_time_slice(%x: !torch.vtensor<[4,2],f32>, %start: !torch.int, %end: !torch.int) -> !torch.vtensor<[2,2],f32> {
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %0 = torch.aten.slice.Tensor %x, %int0, %start, %end, %int1 : !torch.vtensor<[4,2],f32>, !torch.int, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[2,2],f32>
  return %0 : !torch.vtensor<[2,2],f32>
}

// CHECK-LABEL: func.func @diagonal(
// CHECK: collapsed_slice_dims = [0, 1]
func.func @diagonal(%x: !torch.vtensor<[4,2],f32>) -> !torch.vtensor<[2],f32> {
  %int-1 = torch.constant.int -1
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %0 = torch.aten.diagonal %x, %int-1, %int0, %int1 : !torch.vtensor<[4,2],f32>, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[2],f32>
  return %0 : !torch.vtensor<[2],f32>
}

// CHECK-LABEL: func.func @diagonal_scatter(
// CHECK: inserted_window_dims = [0, 1]
func.func @diagonal_scatter(%x: !torch.vtensor<[4,2],f32>, %v: !torch.vtensor<[2],f32>) -> !torch.vtensor<[4,2],f32> {
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %0 = torch.aten.diagonal_scatter %x, %v, %int0, %int0, %int1 : !torch.vtensor<[4,2],f32>, !torch.vtensor<[2],f32>, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}

// CHECK-LABEL: func.func @arange(
// CHECK: stablehlo.iota dim = 0 : tensor<3xi64>
func.func @arange() -> !torch.vtensor<[3],si64> {
  %int7 = torch.constant.int 7
  %int0 = torch.constant.int 0
  %int-3 = torch.constant.int -3
  %none = torch.constant.none
  %0 = torch.aten.arange.start_step %int7, %int0, %int-3, %none, %none, %none, %none : !torch.int, !torch.int, !torch.int, !torch.none, !torch.none, !torch.none, !torch.none -> !torch.vtensor<[3],si64>
  return %0 : !torch.vtensor<[3],si64>
}

// CHECK-LABEL: func.func @cumprod(
// CHECK-COUNT-2: stablehlo.multiply
func.func @cumprod(%x: !torch.vtensor<[4,2],f32>) -> !torch.vtensor<[4,2],f32> {
  %int0 = torch.constant.int 0
  %none = torch.constant.none
  %0 = torch.aten.cumprod %x, %int0, %none : !torch.vtensor<[4,2],f32>, !torch.int, !torch.none -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}

// CHECK-LABEL: func.func @topk(
// CHECK: is_stable = true
// CHECK: stablehlo.slice
func.func @topk(%x: !torch.vtensor<[4,2],f32>) -> (!torch.vtensor<[3,2],f32>, !torch.vtensor<[3,2],si64>) {
  %int3 = torch.constant.int 3
  %int0 = torch.constant.int 0
  %true = torch.constant.bool true
  %0, %1 = torch.aten.topk %x, %int3, %int0, %true, %true : !torch.vtensor<[4,2],f32>, !torch.int, !torch.int, !torch.bool, !torch.bool -> !torch.vtensor<[3,2],f32>, !torch.vtensor<[3,2],si64>
  return %0, %1 : !torch.vtensor<[3,2],f32>, !torch.vtensor<[3,2],si64>
}

// CHECK-LABEL: func.func @argmax(
// CHECK: applies stablehlo.maximum
// CHECK: applies stablehlo.minimum
func.func @argmax(%x: !torch.vtensor<[4,2],f32>) -> !torch.vtensor<[2],si64> {
  %int0 = torch.constant.int 0
  %false = torch.constant.bool false
  %0 = torch.aten.argmax %x, %int0, %false : !torch.vtensor<[4,2],f32>, !torch.int, !torch.bool -> !torch.vtensor<[2],si64>
  return %0 : !torch.vtensor<[2],si64>
}
