def reference(x, y):
    return {"return": x.astype("float64") @ y.astype("float64")}
