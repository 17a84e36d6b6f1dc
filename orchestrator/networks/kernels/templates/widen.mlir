  %up$AT = arith.constant dense<$SHIFT> : !Sum
  %x_raised$AT = arith.shli %x, %up$AT : !Sum
  %y_raised$AT = arith.shli %lanes, %up$AT : !Sum
  %x$AT = arith.shrsi %x_raised$AT, %top : !Sum
  %y$AT = arith.shrsi %y_raised$AT, %top : !Sum
  %product$AT = arith.muli %x$AT, %y$AT : !Sum
  %sum$NEXT = arith.addi %sum$AT, %product$AT : !Sum
