// func.func @kernel(%in_a_comment: tensor<1xf32>) must not be taken for the kernel.
func.func @kernel(%a: tensor<16x16xf32>, // a comment, with (brackets
                  %b: tensor<16x16xf32> {test.mark}) -> tensor<16x16xf32> attributes {test.mark} {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<16x16xf32>
  %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<16x16xf32>) -> tensor<16x16xf32>
  %ab = linalg.matmul ins(%a, %b : tensor<16x16xf32>, tensor<16x16xf32>) outs(%init : tensor<16x16xf32>) -> tensor<16x16xf32>
  %abb = linalg.matmul ins(%ab, %b : tensor<16x16xf32>, tensor<16x16xf32>) outs(%init : tensor<16x16xf32>) -> tensor<16x16xf32>
  return %abb : tensor<16x16xf32>
}
