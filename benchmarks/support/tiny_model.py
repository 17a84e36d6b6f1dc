"""The synthetic network that the tiny forms take in place of the real ones."""

from pathlib import Path

import onnx

from tests.support.small_models import convolutional


def tiny_model(folder: Path) -> str:
    """Writes it into `folder`, and returns its path."""
    path = folder / "synthetic.onnx"
    onnx.save(convolutional(), path)
    return str(path)
