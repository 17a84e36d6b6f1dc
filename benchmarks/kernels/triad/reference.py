def reference(w, x):
    return {"y": w + 3 * x}
