"""Each speed target, as a ratio to a peer in the same run. `make bench` runs them all."""

import os

# Before any benchmark imports ONNX Runtime, whose releases would report to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
