!t = tensor<16xf32>
!v = memref<16xf32>
func.func @kernel(%a: !v, %b: !v) {
  %x = bufferization.to_tensor %a restrict : !v to !t
  %empty = tensor.empty() : !t
  %twice = linalg.add ins(%x, %x : !t, !t) outs(%empty : !t) -> !t
  bufferization.materialize_in_destination %twice in restrict writable %b : (!t, !v) -> ()
  return
}
