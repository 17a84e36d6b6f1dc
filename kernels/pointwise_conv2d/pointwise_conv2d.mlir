!Image = memref<${H}x${W}x${C}x${T}>
!Weights = memref<${C}x${F}x${T}>
!Output = memref<${H}x${W}x${F}x${ACC}>

// With f innermost, and not the sum over c, the loop vectorises.
#image = affine_map<(h, w, c, f) -> (h, w, c)>
#weights = affine_map<(h, w, c, f) -> (c, f)>
#output = affine_map<(h, w, c, f) -> (h, w, f)>

func.func @pointwise_conv2d(%image: !Image, %weights: !Weights, %output: !Output) {
  %zero = arith.constant 0 : i32
  linalg.fill ins(%zero : i32) outs(%output : !Output)
  linalg.generic {
      indexing_maps = [#image, #weights, #output],
      iterator_types = ["parallel", "parallel", "reduction", "parallel"]}
      ins(%image, %weights : !Image, !Weights) outs(%output : !Output) {
  ^bb0(%x: ${T}, %y: ${T}, %sum: ${ACC}):
    %wide_x = ${WIDEN} %x : ${T} to ${ACC}
    %wide_y = ${WIDEN} %y : ${T} to ${ACC}
    %product = ${MUL} %wide_x, %wide_y : ${ACC}
    %next = ${ADD} %sum, %product : ${ACC}
    linalg.yield %next : ${ACC}
  }
  return
}
