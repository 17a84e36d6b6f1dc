!Image = memref<${(H - 1) * STRIDE + KH}x${(W - 1) * STRIDE + KW}x${C}x${T}>
!Weights = memref<${KH}x${KW}x${C}x${F}x${T}>
!Output = memref<${H}x${W}x${F}x${ACC}>

// linalg.conv_2d_nhwc_hwcf would put the sum innermost. With f there, the loop vectorises.
#image = affine_map<(h, w, kh, kw, c, f) -> (h * ${STRIDE} + kh, w * ${STRIDE} + kw, c)>
#weights = affine_map<(h, w, kh, kw, c, f) -> (kh, kw, c, f)>
#output = affine_map<(h, w, kh, kw, c, f) -> (h, w, f)>

func.func @conv2d(%image: !Image, %weights: !Weights, %output: !Output) {
  %zero = arith.constant 0 : i32
  linalg.fill ins(%zero : i32) outs(%output : !Output)
  linalg.generic {
      indexing_maps = [#image, #weights, #output],
      iterator_types = ["parallel", "parallel", "reduction", "reduction", "reduction", "parallel"]}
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
