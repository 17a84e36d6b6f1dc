def reference(alpha, x, y):
    return {"y": y + float(alpha) * x.astype("float64")}
