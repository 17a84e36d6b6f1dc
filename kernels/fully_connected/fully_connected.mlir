!Features = memref<${BATCH}x${C}x${T}>
!Weights = memref<${C}x${F}x${T}>
!Bias = memref<${F}x${ACC}>
!Output = memref<${BATCH}x${F}x${ACC}>

// With f innermost, and not the sum over c, the loop vectorises.
#features = affine_map<(n, c, f) -> (n, c)>
#weights = affine_map<(n, c, f) -> (c, f)>
#output = affine_map<(n, c, f) -> (n, f)>

func.func @fully_connected(%features: !Features, %weights: !Weights, %bias: !Bias, %output: !Output) {
  linalg.broadcast ins(%bias : !Bias) outs(%output : !Output) dimensions = [0]
  linalg.generic {
      indexing_maps = [#features, #weights, #output],
      iterator_types = ["parallel", "reduction", "parallel"]}
      ins(%features, %weights : !Features, !Weights) outs(%output : !Output) {
  ^bb0(%x: ${T}, %y: ${T}, %sum: ${ACC}):
    %wide_x = ${WIDEN} %x : ${T} to ${ACC}
    %wide_y = ${WIDEN} %y : ${T} to ${ACC}
    %product = ${MUL} %wide_x, %wide_y : ${ACC}
    %next = ${ADD} %sum, %product : ${ACC}
    linalg.yield %next : ${ACC}
  }
  return
}
