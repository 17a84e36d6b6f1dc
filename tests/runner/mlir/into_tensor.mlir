!t = tensor<16xf32>
func.func @kernel(%a: !t, %b: !t) -> !t {
  %empty = tensor.empty() : !t
  %twice = linalg.add ins(%a, %a : !t, !t) outs(%empty : !t) -> !t
  %placed = bufferization.materialize_in_destination %twice in %b : (!t, !t) -> !t
  return %placed : !t
}
