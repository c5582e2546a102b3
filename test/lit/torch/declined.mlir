// RUN: %opt %s --lower-index-put --remarks --verify-diagnostics | filecheck %s

// CHECK-LABEL: func.func @run_time_flag(
// CHECK: torch.aten.index_put
func.func @run_time_flag(%x: !torch.vtensor<[4,2],f32>, %i: !torch.vtensor<[3],si64>, %v: !torch.vtensor<[3,2],f32>, %flag: !torch.bool) -> !torch.vtensor<[4,2],f32> {
  %indices = torch.prim.ListConstruct %i : (!torch.vtensor<[3],si64>) -> !torch.list<optional<vtensor>>
  // expected-remark @+1 {{argument accumulate is not a constant}}
  %0 = torch.aten.index_put %x, %indices, %v, %flag : !torch.vtensor<[4,2],f32>, !torch.list<optional<vtensor>>, !torch.vtensor<[3,2],f32>, !torch.bool -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}

// CHECK-LABEL: func.func @unknown_rank(
// CHECK: torch.aten.index_put
func.func @unknown_rank(%x: !torch.vtensor<*,f32>, %i: !torch.vtensor<[3],si64>, %v: !torch.vtensor<[3,2],f32>) -> !torch.vtensor<[4,2],f32> {
  %indices = torch.prim.ListConstruct %i : (!torch.vtensor<[3],si64>) -> !torch.list<optional<vtensor>>
  %true = torch.constant.bool true
  // expected-remark @+1 {{is not a value tensor of known rank}}
  %0 = torch.aten.index_put %x, %indices, %v, %true : !torch.vtensor<*,f32>, !torch.list<optional<vtensor>>, !torch.vtensor<[3,2],f32>, !torch.bool -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}

// CHECK-LABEL: func.func @values_do_not_fit(
// CHECK-NOT: stablehlo
// CHECK: torch.aten.index_put
func.func @values_do_not_fit(%x: !torch.vtensor<[4,2],f32>, %i: !torch.vtensor<[3],si64>, %v: !torch.vtensor<[2,2],f32>) -> !torch.vtensor<[4,2],f32> {
  %indices = torch.prim.ListConstruct %i : (!torch.vtensor<[3],si64>) -> !torch.list<optional<vtensor>>
  %true = torch.constant.bool true
  // expected-remark @+1 {{does not broadcast to}}
  %0 = torch.aten.index_put %x, %indices, %v, %true : !torch.vtensor<[4,2],f32>, !torch.list<optional<vtensor>>, !torch.vtensor<[2,2],f32>, !torch.bool -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}

// CHECK-LABEL: func.func @mask_does_not_fit(
// CHECK: torch.aten.index_put
func.func @mask_does_not_fit(%x: !torch.vtensor<[3,2],f32>, %m: !torch.vtensor<[4],i1>, %v: !torch.vtensor<[],f32>) -> !torch.vtensor<[3,2],f32> {
  %indices = torch.prim.ListConstruct %m : (!torch.vtensor<[4],i1>) -> !torch.list<optional<vtensor>>
  %true = torch.constant.bool true
  // expected-remark @+1 {{does not match dimension 0}}
  %0 = torch.aten.index_put %x, %indices, %v, %true : !torch.vtensor<[3,2],f32>, !torch.list<optional<vtensor>>, !torch.vtensor<[],f32>, !torch.bool -> !torch.vtensor<[3,2],f32>
  return %0 : !torch.vtensor<[3,2],f32>
}

// CHECK-LABEL: func.func @float_index(
// CHECK: torch.aten.index_copy
func.func @float_index(%x: !torch.vtensor<[4,2],f32>, %i: !torch.vtensor<[3],f32>, %v: !torch.vtensor<[3,2],f32>) -> !torch.vtensor<[4,2],f32> {
  %int0 = torch.constant.int 0
  // expected-remark @+1 {{an index has element type f32}}
  %0 = torch.operator "torch.aten.index_copy"(%x, %int0, %i, %v) : (!torch.vtensor<[4,2],f32>, !torch.int, !torch.vtensor<[3],f32>, !torch.vtensor<[3,2],f32>) -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}

// CHECK-LABEL: func.func @unknown_reduction(
// CHECK: torch.aten.scatter_reduce
func.func @unknown_reduction(%x: !torch.vtensor<[4,2],f32>, %i: !torch.vtensor<[3,2],si64>, %v: !torch.vtensor<[3,2],f32>) -> !torch.vtensor<[4,2],f32> {
  %int0 = torch.constant.int 0
  %median = torch.constant.str "median"
  %true = torch.constant.bool true
  // expected-remark @+1 {{PyTorch has no reduction 'median'}}
  %0 = torch.aten.scatter_reduce.two %x, %int0, %i, %v, %median, %true : !torch.vtensor<[4,2],f32>, !torch.int, !torch.vtensor<[3,2],si64>, !torch.vtensor<[3,2],f32>, !torch.str, !torch.bool -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}

// CHECK-LABEL: func.func @gradient_does_not_fit(
// CHECK: torch.aten.embedding_dense_backward
func.func @gradient_does_not_fit(%g: !torch.vtensor<[3,2],f32>, %i: !torch.vtensor<[3,2],si64>) -> !torch.vtensor<[4,2],f32> {
  %int4 = torch.constant.int 4
  %int1 = torch.constant.int 1
  %true = torch.constant.bool true
  // expected-remark @+1 {{the gradient has rank 2, and the indices 2}}
  %0 = torch.aten.embedding_dense_backward %g, %i, %int4, %int1, %true : !torch.vtensor<[3,2],f32>, !torch.vtensor<[3,2],si64>, !torch.int, !torch.int, !torch.bool -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}

// CHECK-LABEL: func.func @unknown_mode(
// CHECK: torch.aten._embedding_bag_dense_backward
func.func @unknown_mode(%g: !torch.vtensor<[2,2],f32>, %i: !torch.vtensor<[3],si64>, %sizes: !torch.vtensor<[2],si64>) -> !torch.vtensor<[4,2],f32> {
  %int4 = torch.constant.int 4
  %false = torch.constant.bool false
  %int3 = torch.constant.int 3
  %none = torch.constant.none
  %int-1 = torch.constant.int -1
  // expected-remark @+1 {{there is no mode 3}}
  %0 = torch.operator "torch.aten._embedding_bag_dense_backward"(%g, %i, %i, %sizes, %sizes, %int4, %false, %int3, %none, %int-1) : (!torch.vtensor<[2,2],f32>, !torch.vtensor<[3],si64>, !torch.vtensor<[3],si64>, !torch.vtensor<[2],si64>, !torch.vtensor<[2],si64>, !torch.int, !torch.bool, !torch.int, !torch.none, !torch.int) -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}
