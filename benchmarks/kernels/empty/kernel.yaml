# What is timed is the harness alone.
source: empty.c
args: []
work: 0
