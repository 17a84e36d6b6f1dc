import textwrap

import pytest

from orchestrator.toolchain.compile.lowering import normaliser


@pytest.fixture(scope="session", params=["17.0.6", "21"])
def normalise(request):
    return normaliser([request.param])


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file under a fresh current folder."""
    monkeypatch.chdir(tmp_path)

    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        is_text = isinstance(content, str)
        path.write_bytes(textwrap.dedent(content).lstrip("\n").encode() if is_text else content)
        return path

    return write_file
