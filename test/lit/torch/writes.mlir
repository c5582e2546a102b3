// RUN: %opt %s --lower-index-put --verify | filecheck %s

// CHECK-LABEL: func.func @negative_rows_accumulate(
// CHECK: %[[NEGATIVE:.+]] = stablehlo.compare LT
// CHECK: %[[ROWS:.+]] = stablehlo.select %[[NEGATIVE]]
// CHECK: "stablehlo.scatter"(%{{.+}}, %[[ROWS]], %{{.+}})
// CHECK-SAME: update_window_dims = [1], inserted_window_dims = [0]
// CHECK: stablehlo.add
// CHECK: torch_c.from_builtin_tensor
func.func @negative_rows_accumulate(%x: !torch.vtensor<[4,2],f32>, %i: !torch.vtensor<[3],si64>, %v: !torch.vtensor<[3,2],f32>) -> !torch.vtensor<[4,2],f32> {
  %indices = torch.prim.ListConstruct %i : (!torch.vtensor<[3],si64>) -> !torch.list<optional<vtensor>>
  %true = torch.constant.bool true
  %0 = torch.aten.index_put %x, %indices, %v, %true : !torch.vtensor<[4,2],f32>, !torch.list<optional<vtensor>>, !torch.vtensor<[3,2],f32>, !torch.bool -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}

// CHECK-LABEL: func.func @a_gap_puts_the_indices_first(
// CHECK: update_window_dims = [1], inserted_window_dims = [0, 2]
// CHECK: ^bb0(%{{.+}}: tensor<f32>, %[[NEW:.+]]: tensor<f32>)
// CHECK-NEXT: stablehlo.return %[[NEW]]
func.func @a_gap_puts_the_indices_first(%x: !torch.vtensor<[4,2,5],f32>, %i: !torch.vtensor<[3],si64>, %j: !torch.vtensor<[],si32>, %v: !torch.vtensor<[3,2],f32>) -> !torch.vtensor<[4,2,5],f32> {
  %none = torch.constant.none
  %indices = torch.prim.ListConstruct %i, %none, %j : (!torch.vtensor<[3],si64>, !torch.none, !torch.vtensor<[],si32>) -> !torch.list<optional<vtensor>>
  %false = torch.constant.bool false
  %0 = torch.aten.index_put %x, %indices, %v, %false : !torch.vtensor<[4,2,5],f32>, !torch.list<optional<vtensor>>, !torch.vtensor<[3,2],f32>, !torch.bool -> !torch.vtensor<[4,2,5],f32>
  return %0 : !torch.vtensor<[4,2,5],f32>
}

// CHECK-LABEL: func.func @a_mask_with_one_value_selects(
// CHECK-NOT: stablehlo.scatter
// CHECK: stablehlo.select
func.func @a_mask_with_one_value_selects(%x: !torch.vtensor<[4,2],f32>, %m: !torch.vtensor<[4],i1>, %v: !torch.vtensor<[],f32>) -> !torch.vtensor<[4,2],f32> {
  %indices = torch.prim.ListConstruct %m : (!torch.vtensor<[4],i1>) -> !torch.list<optional<vtensor>>
  %false = torch.constant.bool false
  %0 = torch.aten.index_put %x, %indices, %v, %false : !torch.vtensor<[4,2],f32>, !torch.list<optional<vtensor>>, !torch.vtensor<[],f32>, !torch.bool -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}

// CHECK-LABEL: func.func @a_mask_with_a_row_each_scatters(
// CHECK: (tensor<4x2xf32>, tensor<3xi32>, tensor<3x2xf32>) -> tensor<4x2xf32>
func.func @a_mask_with_a_row_each_scatters(%x: !torch.vtensor<[4,2],f32>, %m: !torch.vtensor<[4],i1>, %v: !torch.vtensor<[3,2],f32>) -> !torch.vtensor<[4,2],f32> {
  %indices = torch.prim.ListConstruct %m : (!torch.vtensor<[4],i1>) -> !torch.list<optional<vtensor>>
  %false = torch.constant.bool false
  %0 = torch.aten.index_put %x, %indices, %v, %false : !torch.vtensor<[4,2],f32>, !torch.list<optional<vtensor>>, !torch.vtensor<[3,2],f32>, !torch.bool -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}

// CHECK-LABEL: func.func @dynamic_sizes(
// CHECK: stablehlo.get_dimension_size
// CHECK: stablehlo.scatter
func.func @dynamic_sizes(%x: !torch.vtensor<[?,2],f32>, %i: !torch.vtensor<[?],si64>, %v: !torch.vtensor<[?,2],f32>) -> !torch.vtensor<[?,2],f32> {
  %indices = torch.prim.ListConstruct %i : (!torch.vtensor<[?],si64>) -> !torch.list<optional<vtensor>>
  %true = torch.constant.bool true
  %0 = torch.aten.index_put %x, %indices, %v, %true : !torch.vtensor<[?,2],f32>, !torch.list<optional<vtensor>>, !torch.vtensor<[?,2],f32>, !torch.bool -> !torch.vtensor<[?,2],f32>
  return %0 : !torch.vtensor<[?,2],f32>
}

// CHECK-LABEL: func.func @put(
// CHECK: (tensor<8xf32>, tensor<3xi64>, tensor<3xf32>) -> tensor<8xf32>
func.func @put(%x: !torch.vtensor<[4,2],f32>, %i: !torch.vtensor<[3],si64>, %v: !torch.vtensor<[3],f32>) -> !torch.vtensor<[4,2],f32> {
  %true = torch.constant.bool true
  %0 = torch.operator "torch.aten.put"(%x, %i, %v, %true) : (!torch.vtensor<[4,2],f32>, !torch.vtensor<[3],si64>, !torch.vtensor<[3],f32>, !torch.bool) -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}

// CHECK-LABEL: func.func @index_reduce_counts_for_a_mean(
// CHECK-COUNT-3: stablehlo.scatter"
// CHECK: stablehlo.divide
func.func @index_reduce_counts_for_a_mean(%x: !torch.vtensor<[4,2],f32>, %i: !torch.vtensor<[3],si64>, %v: !torch.vtensor<[3,2],f32>) -> !torch.vtensor<[4,2],f32> {
  %int0 = torch.constant.int 0
  %mean = torch.constant.str "mean"
  %false = torch.constant.bool false
  %0 = torch.operator "torch.aten.index_reduce"(%x, %int0, %i, %v, %mean, %false) : (!torch.vtensor<[4,2],f32>, !torch.int, !torch.vtensor<[3],si64>, !torch.vtensor<[3,2],f32>, !torch.str, !torch.bool) -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}

// CHECK-LABEL: func.func @scatter_batches_the_other_dimensions(
// CHECK: input_batching_dims = [1]
// CHECK: stablehlo.maximum
func.func @scatter_batches_the_other_dimensions(%x: !torch.vtensor<[4,2],f32>, %i: !torch.vtensor<[3,2],si64>, %v: !torch.vtensor<[3,2],f32>) -> !torch.vtensor<[4,2],f32> {
  %int0 = torch.constant.int 0
  %amax = torch.constant.str "amax"
  %true = torch.constant.bool true
  %0 = torch.aten.scatter_reduce.two %x, %int0, %i, %v, %amax, %true : !torch.vtensor<[4,2],f32>, !torch.int, !torch.vtensor<[3,2],si64>, !torch.vtensor<[3,2],f32>, !torch.str, !torch.bool -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}

// CHECK-LABEL: func.func @embedding_gradient(
// CHECK: (tensor<4x2xf32>, tensor<3xi64>, tensor<3x2xf32>) -> tensor<4x2xf32>
func.func @embedding_gradient(%g: !torch.vtensor<[3,2],f32>, %i: !torch.vtensor<[3],si64>) -> !torch.vtensor<[4,2],f32> {
  %int4 = torch.constant.int 4
  %int1 = torch.constant.int 1
  %true = torch.constant.bool true
  %0 = torch.aten.embedding_dense_backward %g, %i, %int4, %int1, %true : !torch.vtensor<[3,2],f32>, !torch.vtensor<[3],si64>, !torch.int, !torch.int, !torch.bool -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}

// CHECK-LABEL: func.func @bag_gradient(
// CHECK: stablehlo.gather
// CHECK: stablehlo.divide
// CHECK: stablehlo.scatter
func.func @bag_gradient(%g: !torch.vtensor<[2,2],f32>, %i: !torch.vtensor<[3],si64>, %bags: !torch.vtensor<[3],si64>, %sizes: !torch.vtensor<[2],si64>, %greatest: !torch.vtensor<[2],si64>) -> !torch.vtensor<[4,2],f32> {
  %int4 = torch.constant.int 4
  %false = torch.constant.bool false
  %int1 = torch.constant.int 1
  %none = torch.constant.none
  %int-1 = torch.constant.int -1
  %0 = torch.operator "torch.aten._embedding_bag_dense_backward"(%g, %i, %bags, %sizes, %greatest, %int4, %false, %int1, %none, %int-1) : (!torch.vtensor<[2,2],f32>, !torch.vtensor<[3],si64>, !torch.vtensor<[3],si64>, !torch.vtensor<[2],si64>, !torch.vtensor<[2],si64>, !torch.int, !torch.bool, !torch.int, !torch.none, !torch.int) -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}

// CHECK-LABEL: func.func @reads_are_left(
// CHECK: torch.aten.index.Tensor
func.func @reads_are_left(%x: !torch.vtensor<[4,2],f32>, %i: !torch.vtensor<[3],si64>) -> !torch.vtensor<[3,2],f32> {
  %indices = torch.prim.ListConstruct %i : (!torch.vtensor<[3],si64>) -> !torch.list<optional<vtensor>>
  %0 = torch.aten.index.Tensor %x, %indices : !torch.vtensor<[4,2],f32>, !torch.list<optional<vtensor>> -> !torch.vtensor<[3,2],f32>
  return %0 : !torch.vtensor<[3,2],f32>
}
