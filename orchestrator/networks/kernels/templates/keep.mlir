func.func private @finish(%sum: !Sum, %divisor: f32) -> !Out {
  return %sum : !Out
}
