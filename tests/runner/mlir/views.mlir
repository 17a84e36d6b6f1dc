!m = memref<4x4xf32>
!column = memref<4xf32, strided<[4], offset: 1>>
memref.global "private" constant @table : memref<2xf32> = dense<[3.0, 5.0]>
func.func @kernel(%a: !m) -> (!m, !m, !column, !column, memref<2xf32>) {
  %twice = memref.alloc() : !m
  linalg.add ins(%a, %a : !m, !m) outs(%twice : !m)
  %own = memref.subview %twice[0, 1] [4, 1] [1, 1] : !m to !column
  %lent = memref.subview %a[0, 1] [4, 1] [1, 1] : !m to !column
  %table = memref.get_global @table : memref<2xf32>
  return %twice, %twice, %own, %lent, %table : !m, !m, !column, !column, memref<2xf32>
}
