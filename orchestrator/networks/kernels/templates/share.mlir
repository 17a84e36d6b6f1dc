  %before = arith.muli %pieces, %thread : index
  %through = arith.addi %before, %pieces : index
  %first = arith.divui %before, %threads : index
  %last = arith.divui %through, %threads : index
