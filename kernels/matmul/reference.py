def reference(a, b):
    # FP64 holds every sum of INT8 products exactly, and unlike int64 it has a fast product.
    return {"c": a.astype("float64") @ b.astype("float64")}
