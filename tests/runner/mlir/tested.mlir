!v = memref<16xf32>
func.func private @printMemrefF32(memref<*xf32>)
func.func private @rtclock() -> f64
func.func private @defined_elsewhere(!v)

func.func @filled(%value: f32) -> !v {
  %buffer = memref.alloc() : !v
  linalg.fill ins(%value : f32) outs(%buffer : !v)
  return %buffer : !v
}

func.func @show(%a: !v) {
  %any = memref.cast %a : !v to memref<*xf32>
  call @printMemrefF32(%any) : (memref<*xf32>) -> ()
  return
}

func.func private @double(%a: !v, %b: !v) {
  %twice = memref.alloc() : !v
  linalg.add ins(%a, %a : !v, !v) outs(%twice : !v)
  memref.copy %twice, %b : !v to !v
  return
}

func.func private @kernel(%a: !v, %b: !v) {
  call @double(%a, %b) : (!v, !v) -> ()
  return
}

func.func @main() {
  %one = arith.constant 1.0 : f32
  %a = call @filled(%one) : (f32) -> !v
  call @defined_elsewhere(%a) : (!v) -> ()
  call @kernel(%a, %a) : (!v, !v) -> ()
  call @show(%a) : (!v) -> ()
  %now = call @rtclock() : () -> f64
  vector.print %now : f64
  memref.dealloc %a : !v
  return
}
