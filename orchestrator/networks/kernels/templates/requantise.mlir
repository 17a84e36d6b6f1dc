// As ONNX quantises: divide, round halves to even, and saturate.
func.func private @finish(%sum: !Sum, %divisor: f32) -> !Out {
  %lowest = arith.constant dense<-128> : !Sum
  %highest = arith.constant dense<127> : !Sum
  %divisors = vector.broadcast %divisor : f32 to !Real
  %real = arith.sitofp %sum : !Sum to !Real
  %scaled = arith.divf %real, %divisors : !Real
  %rounded = math.roundeven %scaled : !Real
  %whole = arith.fptosi %rounded : !Real to !Sum
  %raised = arith.maxsi %whole, %lowest : !Sum
  %clamped = arith.minsi %raised, %highest : !Sum
  %result = arith.trunci %clamped : !Sum to !Out
  return %result : !Out
}
