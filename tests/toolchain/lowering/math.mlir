func.func @kernel(%a: memref<16x16xf32>, %b: memref<16x16xf32>) -> memref<16x16xf32> {
  %temporary = memref.alloc() : memref<16x16xf32>
  %c = memref.alloc() : memref<16x16xf32>
  affine.for %i = 0 to 16 {
    affine.for %j = 0 to 16 {
      %x = affine.load %a[%i, %j] : memref<16x16xf32>
      %t = math.tanh %x : f32
      affine.store %t, %temporary[%j, %i] : memref<16x16xf32>
    }
  }
  affine.for %i = 0 to 16 {
    affine.for %j = 0 to 16 {
      %t = affine.load %temporary[%i, %j] : memref<16x16xf32>
      %y = affine.load %b[%i, %j] : memref<16x16xf32>
      %e = math.exp %y : f32
      %sum = arith.addf %t, %e : f32
      affine.store %sum, %c[%i, %j] : memref<16x16xf32>
    }
  }
  return %c : memref<16x16xf32>
}
