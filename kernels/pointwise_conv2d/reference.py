def reference(image, weights):
    return {"output": image.astype("float64") @ weights.astype("float64")}
