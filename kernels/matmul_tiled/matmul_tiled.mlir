!A = memref<${M}x${K}x${T}>
!B = memref<${K}x${N}x${T}>
!C = memref<${M}x${N}x${ACC}>

// A vector type refuses a size below 1, on which the tiling pass would crash.
!TileSizesMustBePositive = vector<${TILE_M}x${TILE_N}x${TILE_K}xi1>

// The loops nest in the order of these dimensions, so the innermost runs along rows of b and c.
#a = affine_map<(m, k, n) -> (m, k)>
#b = affine_map<(m, k, n) -> (k, n)>
#c = affine_map<(m, k, n) -> (m, n)>

func.func @matmul_tiled(%a: !A, %b: !B, %c: !C) {
  %zero = arith.constant 0 : i32
  linalg.fill ins(%zero : i32) outs(%c : !C)
  linalg.generic {indexing_maps = [#a, #b, #c], iterator_types = ["parallel", "reduction", "parallel"]}
      ins(%a, %b : !A, !B) outs(%c : !C) {
  ^bb0(%x: ${T}, %y: ${T}, %sum: ${ACC}):
    %wide_x = ${WIDEN} %x : ${T} to ${ACC}
    %wide_y = ${WIDEN} %y : ${T} to ${ACC}
    %product = ${MUL} %wide_x, %wide_y : ${ACC}
    %next = ${ADD} %sum, %product : ${ACC}
    linalg.yield %next : ${ACC}
  }
  return
}
