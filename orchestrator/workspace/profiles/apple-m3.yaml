# One fast core at the family's highest clock, 4056 MHz (Howard Oakley's measurements).
# Rates are MACs or bytes a second. Pro, Max and Ultra chips have more DRAM bandwidth.
name: apple-m3
title: Apple M3
matches: ['Apple M3\b']
target:
  os: macos
  arch: aarch64
  cpus: [apple-m3, apple-m2, apple-m1]
  features: [+neon]
  has: [asimd, asimdhp, fphp, asimddp, asimdfhm, asimdrdm, fcma, aes, pmull, sha2, sha3, crc32, atomics, i8mm, bf16]
ceilings:
  cores: 1
  peak_macs_per_s:
    f32: {value: 64.9e+9, origin: profile, source: "four 128-bit pipes at 4056 MHz"}
    f16: {value: 129.8e+9, origin: profile, source: "four 128-bit pipes at 4056 MHz"}
    f64: {value: 32.4e+9, origin: profile, source: "four 128-bit pipes at 4056 MHz"}
    i8: {value: 259.6e+9, origin: assumed, source: "four times the FP32 rate, as on M2 and M4"}
  levels:
    - name: L1
      size_bytes: 131072
      bytes_per_s:
        read: {value: 194.7e+9, origin: profile, source: "three 16-byte loads a cycle at 4056 MHz"}
        write: {value: 129.8e+9, origin: profile, source: "two 16-byte stores a cycle at 4056 MHz"}
        copy: {value: 259.6e+9, origin: profile, source: "four 16-byte accesses a cycle at 4056 MHz"}
    - name: L2
      size_bytes: 16777216
      bytes_per_s:
        read: {value: 129.8e+9, origin: assumed, source: "no figure found; taken as 32 bytes a cycle"}
        copy: {value: 194.7e+9, origin: assumed, source: "no figure found; taken as 48 bytes a cycle, both ways together"}
    - name: DRAM
      size_bytes: null
      bytes_per_s:
        read: {value: 100.0e+9, origin: assumed, source: "the whole base chip's, from Apple's specifications; no figure found for one core"}
