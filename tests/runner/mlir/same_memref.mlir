!v = memref<16xf32>
func.func @kernel(%a: !v, %b: !v) -> !v {
  %twice = memref.alloc() : !v
  linalg.add ins(%a, %a : !v, !v) outs(%twice : !v)
  memref.copy %twice, %b : !v to !v
  return %b : !v
}
