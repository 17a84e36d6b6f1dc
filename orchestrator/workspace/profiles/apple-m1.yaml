# One fast core at the family's highest clock, 3228 MHz (Howard Oakley's measurements).
# Rates are MACs or bytes a second. Pro, Max and Ultra chips have more DRAM bandwidth.
name: apple-m1
title: Apple M1
matches: ['Apple M1\b']
target:
  os: macos
  arch: aarch64
  cpus: [apple-m1]
  features: [+neon]
  has: [asimd, asimdhp, fphp, asimddp, asimdfhm, asimdrdm, fcma, aes, pmull, sha2, sha3, crc32, atomics]
ceilings:
  cores: 1
  peak_macs_per_s:
    f32: {value: 51.6e+9, origin: profile, source: "four 128-bit pipes at 3228 MHz"}
    f16: {value: 103.3e+9, origin: profile, source: "four 128-bit pipes at 3228 MHz"}
    f64: {value: 25.8e+9, origin: profile, source: "four 128-bit pipes at 3228 MHz"}
    i8: {value: 206.6e+9, origin: assumed, source: "four times the FP32 rate, as on M2 and M4"}
  levels:
    - name: L1
      size_bytes: 131072
      bytes_per_s:
        read: {value: 154.9e+9, origin: profile, source: "three 16-byte loads a cycle at 3228 MHz"}
        write: {value: 103.3e+9, origin: profile, source: "two 16-byte stores a cycle at 3228 MHz"}
        copy: {value: 206.6e+9, origin: profile, source: "four 16-byte accesses a cycle at 3228 MHz"}
    - name: L2
      size_bytes: 12582912
      bytes_per_s:
        read: {value: 103.3e+9, origin: assumed, source: "no figure found; taken as 32 bytes a cycle"}
        copy: {value: 154.9e+9, origin: assumed, source: "no figure found; taken as 48 bytes a cycle, both ways together"}
    - name: DRAM
      size_bytes: null
      bytes_per_s:
        read: {value: 68.0e+9, origin: profile, source: "the whole base chip's, as third parties report it"}
