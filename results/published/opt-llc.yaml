# Our copy of the article names no author and has lost most rows. A lost figure is null here:
# never fill one in, nor work one out from the others.
title: The opt × llc experiment
source: An article on lowering an MLIR vec_add to NEON. Our copy names no author and lacks most rows.
kernel: vec_add
params: {N: 1024}
baseline: opt0_llc0
method: {llvm: 17.0.6, warmup_calls: 1000, timed_calls: 10000}
devices:
  - profile: apple-m5
    cpu_name: Apple M5
    figures:
      clang_O0: {ns: 2173}
      clang_O3: {ns: 93}
      opt0_llc0: null
      opt0_llc3: {speedup: 8.5}
      opt3_llc0: {speedup: 10.5}
      opt3_llc3: {speedup: 26.8}
  - profile: raspberry-pi-5
    model: Raspberry Pi 5
    figures:
      clang_O0: {ns: 4439}
      clang_O3: {ns: 213}
      opt0_llc0: null
      opt0_llc3: null
      opt3_llc0: {speedup: 8.8, note: The article's text only implies which variant this is.}
      opt3_llc3: null
notes:
  - The kernel allocates its result. The article's timed loop is cut off; ours frees the result after
    each call, as its warm-up loop does.
  - The article gives no triple or CPU for the M5. A Mac gets its own triple, and no tuning either.
claims:
  neon-from-opt: NEON appears exactly when opt ran at -O3; llc only maps <4 x float> to it.
  eight-an-iteration: The Cortex-A76 loop handles 8 elements an iteration (4 lanes, unrolled twice)
    with ldp q and two fadd .4s, so 8× is the nominal gain.
  overlap-check: A run-time overlap check (vector.memcheck) guards the loop, with a scalar fallback.
    N = 1024 leaves no remainder.
  three-conditions: Vectorising needs no dependence between iterations, no aliasing, and SIMD enabled
    for the target.
  speed-order: llc -O3 alone gains several times; both at -O3 is fastest, and about equals clang_O3
    on both machines.
