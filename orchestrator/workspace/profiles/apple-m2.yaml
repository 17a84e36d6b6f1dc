# One fast core at the family's highest clock, 3696 MHz (Howard Oakley's measurements).
# Rates are MACs or bytes a second. Pro, Max and Ultra chips have more DRAM bandwidth.
name: apple-m2
title: Apple M2
matches: ['Apple M2\b']
target:
  os: macos
  arch: aarch64
  cpus: [apple-m2, apple-m1]
  features: [+neon]
  has: [asimd, asimdhp, fphp, asimddp, asimdfhm, asimdrdm, fcma, aes, pmull, sha2, sha3, crc32, atomics, i8mm, bf16]
ceilings:
  cores: 1
  peak_macs_per_s:
    f32: {value: 59.1e+9, origin: profile, source: "four 128-bit pipes at 3696 MHz; pigirons/cpufp measured 107 GFLOPS on the Max"}
    f16: {value: 118.3e+9, origin: profile, source: "four 128-bit pipes at 3696 MHz"}
    f64: {value: 29.6e+9, origin: profile, source: "four 128-bit pipes at 3696 MHz"}
    i8: {value: 236.5e+9, origin: profile, source: "four 128-bit pipes at 3696 MHz; pigirons/cpufp measured four times the FP32 rate"}
  levels:
    - name: L1
      size_bytes: 131072
      bytes_per_s:
        read: {value: 177.4e+9, origin: profile, source: "three 16-byte loads a cycle at 3696 MHz"}
        write: {value: 118.3e+9, origin: profile, source: "two 16-byte stores a cycle at 3696 MHz"}
        copy: {value: 236.5e+9, origin: profile, source: "four 16-byte accesses a cycle at 3696 MHz"}
    - name: L2
      size_bytes: 16777216
      bytes_per_s:
        read: {value: 118.3e+9, origin: assumed, source: "no figure found; taken as 32 bytes a cycle"}
        copy: {value: 177.4e+9, origin: assumed, source: "no figure found; taken as 48 bytes a cycle, both ways together"}
    - name: DRAM
      size_bytes: null
      bytes_per_s:
        read: {value: 100.0e+9, origin: assumed, source: "the whole base chip's, from Apple's specifications; no figure found for one core"}
