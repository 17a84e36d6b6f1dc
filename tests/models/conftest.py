import pytest


@pytest.fixture
def whole(orch):
    """Runs a model briefly, and gives the JSON."""

    def run(model, *words, status=0):
        words = (model, "--run", "--budget", "0.01", "--format", "json", *words)
        return orch("model", *words, status=status, timeout=900).json

    return run
