// PASS: --lower-index-put
func.func @main(%table: !torch.vtensor<[4,2],f32>, %rows: !torch.vtensor<[3],si64>, %values: !torch.vtensor<[3,2],f32>) -> !torch.vtensor<[4,2],f32> {
  %accumulate = torch.constant.bool true
  %indices = torch.prim.ListConstruct %rows : (!torch.vtensor<[3],si64>) -> !torch.list<vtensor>
  %0 = torch.aten.index_put.hacked_twin %table, %indices, %values, %accumulate : !torch.vtensor<[4,2],f32>, !torch.list<vtensor>, !torch.vtensor<[3,2],f32>, !torch.bool -> !torch.vtensor<[4,2],f32>
  return %0 : !torch.vtensor<[4,2],f32>
}
