def reference(features, weights, bias):
    return {"output": features.astype("float64") @ weights.astype("float64") + bias}
