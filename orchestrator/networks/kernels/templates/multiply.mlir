!Pixel = $T
!Filters = !In

func.func private @multiply(%sum: !Sum, %pixel: !Pixel, %y: !Filters) -> !Sum {
  %x = vector.broadcast %pixel : !Pixel to !In
  %product = arith.mulf %x, %y : !Sum
  %next = arith.addf %sum, %product : !Sum
  return %next : !Sum
}
