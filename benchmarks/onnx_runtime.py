"""A named model under one-thread ONNX Runtime, with its default graph optimisations."""

import os
import time
from math import prod, sqrt
from statistics import median

import numpy as np
import onnxruntime
from onnx import ModelProto, TensorProto, numpy_helper

from orchestrator.networks.graph.zoo import named_model

WARM_CALLS = 3
TIMED_CALLS = 15


class OnnxRuntime:
    name = f"ONNX Runtime {onnxruntime.__version__}"

    def __init__(self, model: str) -> None:
        random = np.random.default_rng(0)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            _with_weights(named_model(model), random).SerializeToString(),
            options,
            providers=["CPUExecutionProvider"],
        )
        self._feed = {"image": random.standard_normal((1, 3, 224, 224), np.float32)}
        (logits,) = self._session.run(None, self._feed)
        if not 1e-3 < np.abs(logits).mean() < 1e6:
            raise RuntimeError("the activations died out or blew up, which could slow the peer")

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


def _with_weights(model: ModelProto, random: np.random.Generator) -> ModelProto:
    """Scaled as for training, so that no layer sees denormal numbers."""
    for tensor in model.graph.initializer:
        if tensor.data_location == TensorProto.EXTERNAL:
            shape = tuple(tensor.dims)
            values = random.normal(0, sqrt(2 / prod(shape[1:])) if shape[1:] else 0.1, shape)
            if tensor.name.endswith((".scale", ".var")):
                values = random.uniform(0.8, 1.2, shape)
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float32), tensor.name))
    return model
