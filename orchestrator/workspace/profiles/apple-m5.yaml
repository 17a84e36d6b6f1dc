# One fast core at the family's highest clock, 4608 MHz (Howard Oakley's measurements).
# Rates are MACs or bytes a second. Pro, Max and Ultra chips have more DRAM bandwidth.
# The M5's pipes are not published, so every figure that rests on them is assumed.
name: apple-m5
title: Apple M5
matches: ['Apple M5\b']
target:
  os: macos
  arch: aarch64
  cpus: [apple-m5, apple-m4, apple-m3, apple-m2, apple-m1]
  features: [+neon]
  has: [asimd, asimdhp, fphp, asimddp, asimdfhm, asimdrdm, fcma, aes, pmull, sha2, sha3, crc32, atomics, i8mm, bf16, sme, sme2, smef64f64, smei16i64]
ceilings:
  cores: 1
  peak_macs_per_s:
    f32: {value: 73.7e+9, origin: assumed, source: "M4's four 128-bit pipes at 4608 MHz"}
    f16: {value: 147.5e+9, origin: assumed, source: "M4's four 128-bit pipes at 4608 MHz"}
    f64: {value: 36.9e+9, origin: assumed, source: "M4's four 128-bit pipes at 4608 MHz"}
    i8: {value: 294.9e+9, origin: assumed, source: "four times the FP32 rate, as on M2 and M4"}
  levels:
    - name: L1
      size_bytes: 131072
      bytes_per_s:
        read: {value: 221.2e+9, origin: assumed, source: "M4's three 16-byte loads a cycle at 4608 MHz"}
        write: {value: 147.5e+9, origin: assumed, source: "M4's two 16-byte stores a cycle at 4608 MHz"}
        copy: {value: 294.9e+9, origin: assumed, source: "M4's four 16-byte accesses a cycle at 4608 MHz"}
    - name: L2
      size_bytes: 16777216
      bytes_per_s:
        read: {value: 153.0e+9, origin: assumed, source: "no figure found; taken as no slower than DRAM, about 33 bytes a cycle"}
        copy: {value: 221.2e+9, origin: assumed, source: "no figure found; taken as 48 bytes a cycle, both ways together"}
    - name: DRAM
      size_bytes: null
      bytes_per_s:
        read: {value: 153.0e+9, origin: assumed, source: "the whole base chip's, from Apple's specifications; no figure found for one core"}
