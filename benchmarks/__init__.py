"""Each speed target, as a ratio to a peer in the same run. `make bench` runs them all."""

import logging
import os
from pathlib import Path

KERNELS = Path(__file__).with_name("kernels")

# The Python interface logs its notices, which would bury the tables.
logging.getLogger("orchestrator").addHandler(logging.NullHandler())
# Before any benchmark imports ONNX Runtime, whose releases would report to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
