!A = memref<${M}x${K}x${T}>
!B = memref<${K}x${N}x${T}>
!C = memref<${M}x${N}x${ACC}>

func.func @matmul(%a: !A, %b: !B, %c: !C) {
  %zero = arith.constant 0 : i32
  linalg.fill ins(%zero : i32) outs(%c : !C)
  linalg.matmul ins(%a, %b : !A, !B) outs(%c : !C)
  return
}
