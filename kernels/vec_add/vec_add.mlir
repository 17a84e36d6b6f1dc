#each = affine_map<(i) -> (i)>

func.func @vec_add(%a: tensor<${N}xf32>, %b: tensor<${N}xf32>) -> tensor<${N}xf32> {
  %empty = tensor.empty() : tensor<${N}xf32>
  %c = linalg.generic {indexing_maps = [#each, #each, #each], iterator_types = ["parallel"]}
      ins(%a, %b : tensor<${N}xf32>, tensor<${N}xf32>) outs(%empty : tensor<${N}xf32>) {
  ^bb0(%x: f32, %y: f32, %unused: f32):
    %sum = arith.addf %x, %y : f32
    linalg.yield %sum : f32
  } -> tensor<${N}xf32>
  return %c : tensor<${N}xf32>
}
