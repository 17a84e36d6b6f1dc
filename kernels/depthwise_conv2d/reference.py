import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def reference(image, weights, STRIDE):
    windows = sliding_window_view(image, weights.shape[:2], axis=(0, 1))[::STRIDE, ::STRIDE]
    return {"output": np.einsum("hwcij,ijc->hwc", windows, weights.astype(float))}
