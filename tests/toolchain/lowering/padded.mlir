func.func @kernel(%a: tensor<16x16xf32>, %b: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %zero = arith.constant 0.0 : f32
  %inner = tensor.extract_slice %a[1, 1] [14, 14] [1, 1] : tensor<16x16xf32> to tensor<14x14xf32>
  %padded = tensor.pad %inner low[1, 1] high[1, 1] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<14x14xf32> to tensor<16x16xf32>
  %sum = arith.addf %padded, %b : tensor<16x16xf32>
  return %sum : tensor<16x16xf32>
}
