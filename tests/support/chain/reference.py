def reference(x):
    return {"y": 2 * x}
