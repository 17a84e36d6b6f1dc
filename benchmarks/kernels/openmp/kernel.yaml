# What is timed is the OpenMP runtime alone.
source: openmp.c
params: {REGIONS: 100, BARRIERS: 0}
threads: openmp
args: []
work: 0
variants: {gcc: {cc: gcc}}
