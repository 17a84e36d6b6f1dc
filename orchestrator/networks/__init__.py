"""`orch model`: an ONNX model, counted, predicted and measured layer by layer."""
