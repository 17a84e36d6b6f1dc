!t = tensor<4x4xf32>
func.func @kernel(%a: !t, %c: !t {bufferization.writable = true}) -> !t {
  %sum = linalg.matmul ins(%a, %a : !t, !t) outs(%c : !t) -> !t
  return %sum : !t
}
