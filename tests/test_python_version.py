"""What `pip install` says under a Python that is too old."""

import sys
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder


def test_an_old_python_is_told_how_to_get_a_newer_one(monkeypatch):
    root = str(Path(__file__).parents[1])
    assert WheelBuilder(root).metadata.core.requires_python == ">=3.11"
    monkeypatch.setattr(sys, "version_info", (3, 9, 6))
    with pytest.raises(SystemExit, match=r"(?s)3\.11 or newer.*brew install"):
        _ = WheelBuilder(root).metadata.core
