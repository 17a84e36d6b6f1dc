func.func private @finish(%sum: !Sum, %divisor: f32) -> !Out {
  %divisors = vector.broadcast %divisor : f32 to !Real
  %mean = arith.divf %sum, %divisors : !Real
  %result = $NARROW %mean : !Real to !Out
  return %result : !Out
}
