"""A neural network: its ONNX graph, its traffic, and a generated kernel for each layer."""
