// RUN: %opt %s --torch-to-stablehlo --verify 2> %t | filecheck %s
// RUN: filecheck %s --check-prefix=VERDICT < %t

// VERDICT: unchecked edits: {{.*}}LowerElementwise of torch-to-stablehlo
// VERDICT: verify: agrees (1 rewrite

// CHECK-LABEL: func.func @unsigned(
// CHECK: stablehlo.compare {{ *}}GT, %arg0, %{{.+}} : (tensor<2xui8>, tensor<2xui8>)
func.func @unsigned(%x: !torch.vtensor<[2],ui8>) -> !torch.vtensor<[2],i1> {
  %int100 = torch.constant.int 100
  %0 = torch.aten.abs %x : !torch.vtensor<[2],ui8> -> !torch.vtensor<[2],ui8>
  %1 = torch.aten.gt.Scalar %0, %int100 : !torch.vtensor<[2],ui8>, !torch.int -> !torch.vtensor<[2],i1>
  return %1 : !torch.vtensor<[2],i1>
}

// CHECK-LABEL: func.func @half_precision_sum(
// CHECK: %[[WIDE:.+]] = stablehlo.convert %arg0 : (tensor<1000xbf16>) -> tensor<1000xf32>
// CHECK: %[[SUM:.+]] = stablehlo.reduce(%[[WIDE]]
// CHECK: stablehlo.convert %[[SUM]] : (tensor<f32>) -> tensor<bf16>
func.func @half_precision_sum(%x: !torch.vtensor<[1000],bf16>) -> !torch.vtensor<[],bf16> {
  %none = torch.constant.none
  %0 = torch.aten.sum %x, %none : !torch.vtensor<[1000],bf16>, !torch.none -> !torch.vtensor<[],bf16>
  return %0 : !torch.vtensor<[],bf16>
}

// The second factor is x itself, so this is no variance, and stays in f64.
// CHECK-LABEL: func.func @covariance(
// CHECK: stablehlo.multiply {{.*}} : tensor<4xf64>
func.func @covariance(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[],f32> {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %int1 = torch.constant.int 1
  %int4 = torch.constant.int 4
  %int6 = torch.constant.int 6
  %int7 = torch.constant.int 7
  %0 = torch.aten.to.dtype %x, %int7, %false, %false, %none : !torch.vtensor<[4],f32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[4],f64>
  %1 = torch.aten.sum %0, %none : !torch.vtensor<[4],f64>, !torch.none -> !torch.vtensor<[],f64>
  %2 = torch.aten.div.Scalar %1, %int4 : !torch.vtensor<[],f64>, !torch.int -> !torch.vtensor<[],f64>
  %3 = torch.aten.sub.Tensor %0, %2, %int1 : !torch.vtensor<[4],f64>, !torch.vtensor<[],f64>, !torch.int -> !torch.vtensor<[4],f64>
  %4 = torch.aten.mul.Tensor %3, %0 : !torch.vtensor<[4],f64>, !torch.vtensor<[4],f64> -> !torch.vtensor<[4],f64>
  %5 = torch.aten.sum %4, %none : !torch.vtensor<[4],f64>, !torch.none -> !torch.vtensor<[],f64>
  %6 = torch.aten.div.Scalar %5, %int4 : !torch.vtensor<[],f64>, !torch.int -> !torch.vtensor<[],f64>
  %7 = torch.aten.to.dtype %6, %int6, %false, %false, %none : !torch.vtensor<[],f64>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[],f32>
  return %7 : !torch.vtensor<[],f32>
}
