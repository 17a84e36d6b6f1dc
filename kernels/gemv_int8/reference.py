def reference(w, x):
    return {"y": w.astype("i4") @ x.astype("i4")}
