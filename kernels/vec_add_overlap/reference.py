import numpy as np


def reference(a, b, c):
    # c[i] is a[i + 1], so of the values that a and c start with, only a[0] is ever read.
    return {"c": np.cumsum(np.concatenate([a[:1], b]))[1:]}
