def reference(a, b):
    return {"c": a + b}
