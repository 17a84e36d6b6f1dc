!t = tensor<16xf32>
!half = tensor<8xf32>
func.func @kernel(%a: !half, %b: !t) -> !t {
  %odd = tensor.extract_slice %b[1] [8] [2] : !t to !half
  %twice = linalg.add ins(%a, %a : !half, !half) outs(%odd : !half) -> !half
  %placed = bufferization.materialize_in_destination %twice in %odd : (!half, !half) -> !half
  %whole = tensor.insert_slice %placed into %b[1] [8] [2] : !half into !t
  return %whole : !t
}
