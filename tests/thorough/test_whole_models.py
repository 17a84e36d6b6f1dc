"""The generated kernels of whole networks give ONNX Runtime's output."""

from tests.support.layer_oracle import assert_right_and_vectorised, cases_of, check


def test_every_layer_of_the_named_models_agrees_with_onnx_runtime(tmp_path):
    """VGG-16 at 32 × 32, where it has the same layers at a fraction of the work."""
    cases = cases_of("mobilenet_v2") | cases_of("resnet18") | cases_of("resnet50")
    cases |= cases_of("vgg16", resolution=(32, 32))
    assert len(cases) > 80
    assert_right_and_vectorised(check(cases, tmp_path))
