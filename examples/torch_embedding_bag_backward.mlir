// The gradient of an embedding bag: torch.zeros(2, 2).index_put((rows,), values, accumulate=True).
func.func @main(%values: !torch.vtensor<[3,2],f32>, %rows: !torch.vtensor<[3],si64>) -> !torch.vtensor<[2,2],f32> {
  %two = torch.constant.int 2
  %float32 = torch.constant.int 6
  %none = torch.constant.none
  %accumulate = torch.constant.bool true
  %size = torch.prim.ListConstruct %two, %two : (!torch.int, !torch.int) -> !torch.list<int>
  %zeros = torch.aten.zeros %size, %float32, %none, %none, %none : !torch.list<int>, !torch.int, !torch.none, !torch.none, !torch.none -> !torch.vtensor<[2,2],f32>
  %indices = torch.prim.ListConstruct %rows : (!torch.vtensor<[3],si64>) -> !torch.list<vtensor>
  %sums = torch.aten.index_put.hacked_twin %zeros, %indices, %values, %accumulate : !torch.vtensor<[2,2],f32>, !torch.list<vtensor>, !torch.vtensor<[3,2],f32>, !torch.bool -> !torch.vtensor<[2,2],f32>
  return %sums : !torch.vtensor<[2,2],f32>
}
