"""A model under one-thread ONNX Runtime's Python API, with its default graph optimisations."""

import os
import time
from collections.abc import Mapping
from statistics import median

import numpy as np
import onnxruntime

from tests.support.small_models import seeded_model

WARM_CALLS = 3
TIMED_CALLS = 7


class OnnxRuntime:
    name = f"ONNX Runtime {onnxruntime.__version__}"

    def __init__(self, model: str, feeds: Mapping[str, np.ndarray] | None = None) -> None:
        """`model` is a file or a name. Without `feeds` it gets one random input."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            model if model.endswith(".onnx") else seeded_model(model).SerializeToString(),
            options,
            providers=["CPUExecutionProvider"],
        )
        self._feed = feeds or self._random_feed()
        first, *_ = self._session.run(None, self._feed)
        if not 1e-3 < np.abs(first).mean() < 1e6:
            raise RuntimeError("the activations died out or blew up, which could slow the peer")

    def _random_feed(self) -> dict[str, np.ndarray]:
        (image,) = self._session.get_inputs()
        shape = [size if isinstance(size, int) else 1 for size in image.shape]
        return {image.name: np.random.default_rng(0).standard_normal(shape, np.float32)}

    def call_ns(self, core: int | None) -> float:
        pinned = core is not None and hasattr(os, "sched_setaffinity")
        if pinned:
            before = os.sched_getaffinity(0)
            os.sched_setaffinity(0, {core or 0})
        times = []
        for _ in range(WARM_CALLS + TIMED_CALLS):
            start = time.perf_counter_ns()
            self._session.run(None, self._feed)
            times.append(time.perf_counter_ns() - start)
        if pinned:
            os.sched_setaffinity(0, before)
        return median(times[WARM_CALLS:])
