  %first = arith.constant 0 : index
  %last = arith.addi %first, %pieces : index
