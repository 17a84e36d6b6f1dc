"""The `onnxruntime` engine: its makers' library for the device, given the model's own graph."""

from orchestrator.networks.engines import packages
from orchestrator.networks.engines.driver import C_FOLDER, EXECUTABLE, Engine, driver_object
from orchestrator.networks.engines.prepare.model import MODEL, WEIGHTS, Prepared
from orchestrator.schema.build import Target
from orchestrator.toolchain.zig import build_program


def build_onnx_runtime(model: Prepared, target: Target) -> Engine:
    libraries = packages.cxx_runtime(target, model.listen)
    wheel = packages.for_a_build(packages.ONNX_RUNTIME, model.listen, target.platform)
    driver = driver_object(model.inputs, model.expected()[0].tensors, target)
    files = {
        EXECUTABLE: build_program([driver, C_FOLDER / "onnxruntime.c"], target),
        "onnxruntime.lib": next(wheel.glob("onnxruntime/capi/libonnxruntime.*")),
        MODEL: model.folder / MODEL,
        WEIGHTS: model.weights,
    }
    flags = (packages.ONNX_RUNTIME, "ORT_ENABLE_ALL")
    return Engine(files | libraries, "chosen on the device", {"onnxruntime": flags})
