!t = tensor<4x4xf32>
func.func @kernel(%a: !t) -> (!t, tensor<16xf32>, tensor<2x2xf32>, tensor<?x4xf32>, tensor<2xf32>) {
  %flat = tensor.collapse_shape %a [[0, 1]] : !t into tensor<16xf32>
  %part = tensor.extract_slice %a[1, 1] [2, 2] [2, 2] : !t to tensor<2x2xf32>
  %one = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %changed = tensor.insert %zero into %a[%one, %one] : !t
  %vague = tensor.cast %changed : !t to tensor<?x4xf32>
  %table = arith.constant dense<[3.0, 5.0]> : tensor<2xf32>
  return %a, %flat, %part, %vague, %table
      : !t, tensor<16xf32>, tensor<2x2xf32>, tensor<?x4xf32>, tensor<2xf32>
}
