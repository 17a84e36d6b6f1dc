"""The part of `make lint` that keeps out libraries' private names."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[1] / ".ci" / "private_names.py"
BASES = "import paramiko as ssh\nclass Peer(ssh.Transport):\n    def _ours(self): ...\n"
CHILD = "from app import Peer\nclass Child(Peer):\n    "


def check(folder, source):
    files = {
        ".ci/tool.py": "",
        "app/__init__.py": "from .bases import Peer",
        "app/bases.py": BASES,
        "app/user.py": source,
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    listing = "\n".join(files)
    command = [sys.executable, CHECK]
    return subprocess.run(command, input=listing, cwd=folder, capture_output=True, text=True)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("import numpy._core.numeric", "_core"),
        ("from paramiko.pkey import _unpad_openssh", "_unpad_openssh"),
        ("importlib.import_module('numpy._core')", "_core"),
        ("getattr(channel, '_pipe', None)", "_pipe"),
        ("monkeypatch.setattr('paramiko.Transport._CLIENT_ID', '')", "_CLIENT_ID"),
        ("vars(peer)['_handler_table']", "_handler_table"),
        ("peer.__dict__.get('_channels')", "_channels"),
        (CHILD + "def _parse_disconnect(self, message): ...", "_parse_disconnect"),
        (CHILD + "_preferred_keys = ()", "_preferred_keys"),
        (CHILD + "def post(self): self._send_user_message(b'')", "_send_user_message"),
        (CHILD + "def post(self): super()._send_message(b'')", "_send_message"),
        (CHILD + "def reset(self): self._channel_counter = 0", "_channel_counter"),
    ],
)
def test_a_librarys_private_name_fails(tmp_path, source, name):
    done = check(tmp_path, source)
    assert done.returncode == 1
    assert done.stdout.startswith(f"app/user.py:{len(source.splitlines())}: ")
    assert name in done.stdout


def test_our_own_private_names_and_special_names_pass(tmp_path):
    source = CHILD + (
        "def __init__(self): self._mine = self._ours(), getattr(self, '__doc__', '_default')\n"
        "from app import bases, _helper\n"
        "monkeypatch.setattr(bases, '_LIMIT', 0)\n"
        "monkeypatch.setattr('app.bases._LIMIT', 0)\n"
    )
    done = check(tmp_path, source)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
