#product = {
  indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>,
                   affine_map<(i, j, k) -> (i, j)>],
  iterator_types = ["parallel", "parallel", "reduction"]
}

func.func @kernel(%a: tensor<16x16xf32>, %b: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c16 = arith.constant 16 : index
  %pad = arith.constant 0.0 : f32
  %zeros = arith.constant dense<0.0> : vector<4x4xf32>
  %empty = tensor.empty() : tensor<16x16xf32>
  %c = scf.for %i = %c0 to %c16 step %c4 iter_args(%rows = %empty) -> tensor<16x16xf32> {
    %done = scf.for %j = %c0 to %c16 step %c4 iter_args(%tiles = %rows) -> tensor<16x16xf32> {
      %tile = scf.for %k = %c0 to %c16 step %c4 iter_args(%sum = %zeros) -> vector<4x4xf32> {
        %x = vector.transfer_read %a[%i, %k], %pad : tensor<16x16xf32>, vector<4x4xf32>
        %y = vector.transfer_read %b[%k, %j], %pad : tensor<16x16xf32>, vector<4x4xf32>
        %next = vector.contract #product %x, %y, %sum
            : vector<4x4xf32>, vector<4x4xf32> into vector<4x4xf32>
        scf.yield %next : vector<4x4xf32>
      }
      %written = vector.transfer_write %tile, %tiles[%i, %j] : vector<4x4xf32>, tensor<16x16xf32>
      scf.yield %written : tensor<16x16xf32>
    }
    scf.yield %done : tensor<16x16xf32>
  }
  return %c : tensor<16x16xf32>
}
