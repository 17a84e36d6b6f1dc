#each = affine_map<(i) -> (i)>
!Vector = memref<${N}x${T}>

func.func @vec_add_into(%a: !Vector, %b: !Vector, %c: !Vector) {
  linalg.generic {indexing_maps = [#each, #each, #each], iterator_types = ["parallel"]}
      ins(%a, %b : !Vector, !Vector) outs(%c : !Vector) {
  ^bb0(%x: ${T}, %y: ${T}, %unused: ${T}):
    %sum = ${ADD} %x, %y : ${T}
    linalg.yield %sum : ${T}
  }
  return
}
