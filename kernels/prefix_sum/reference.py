import numpy as np


def reference(x):
    return {"sums": np.cumsum(x)}
