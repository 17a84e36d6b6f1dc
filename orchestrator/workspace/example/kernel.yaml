# y += alpha * x. Copy this folder to start a kernel of your own.
source: my_kernel.c       # .c, .mlir or .ll
function: my_kernel       # default: the folder's name
params: {N: 1024}         # a macro in C, ${N} in .mlir and .ll; sweep it with --param N=1024,4096
args:                     # in call order
  - {name: alpha, dtype: f32, value: 2.5}
  - {name: x, dtype: f32, shape: [N]}
  - {name: y, dtype: f32, shape: [N], role: inout}    # in (default), out, inout or result
work: N                   # operations a call: a multiply-add, or a lone add or multiply, counts 1
reference: reference.py   # optional: without it, outputs are checked against opt0_llc0
