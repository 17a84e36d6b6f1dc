// A sum of tensors of one shape, which is the same in any layout.
!Operands = $Operands
!Output = $Output
!OperandVectors = $OperandVectors
!OutputVectors = $OutputVectors
!Column = $Column
!Place = $Place

func.func @layer(%operands: !Operands, %output: !Output) {
  %terms = vector.type_cast %operands : !Operands to !OperandVectors
  %results = vector.type_cast %output : !Output to !OutputVectors
  %total = memref.alloca() : memref<1x!Sum>
  %zero = arith.constant dense<$ZERO> : !Sum
  affine.for %v = 0 to $VECTORS {
    %column = memref.subview %terms[0, %v] $COLUMN : !OperandVectors to !Column
    %place = memref.subview %results[%v] $PLACE : !OutputVectors to !Place
    linalg.generic {indexing_maps = [affine_map<(v) -> (v)>], iterator_types = ["parallel"]}
        outs(%total : memref<1x!Sum>) {
    ^bb0(%unused: !Sum):
      linalg.yield %zero : !Sum
    }
    linalg.generic {
        indexing_maps = [affine_map<(k, v) -> (k, v)>, affine_map<(k, v) -> (v)>],
        iterator_types = ["reduction", "parallel"]}
        ins(%column : !Column) outs(%total : memref<1x!Sum>) {
    ^bb0(%term: !In, %sum: !Sum):
      %x = $WIDEN %term : !In to !Sum
      %next = $ADD %sum, %x : !Sum
      linalg.yield %next : !Sum
    }
    linalg.generic {
        indexing_maps = [affine_map<(v) -> (v)>, affine_map<(v) -> (v)>],
        iterator_types = ["parallel"]}
        ins(%total : memref<1x!Sum>) outs(%place : !Place) {
    ^bb0(%sum: !Sum, %unused: !Out):
      %divisor = arith.constant $DIVISOR : f32
      %result = func.call @finish(%sum, %divisor) : (!Sum, f32) -> !Out
      linalg.yield %result : !Out
    }
  }
  return
}
