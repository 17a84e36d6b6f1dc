source: spin.c
params: {N: 0}
