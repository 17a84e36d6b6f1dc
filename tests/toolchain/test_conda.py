"""Downloads, against a synthetic conda channel on loopback that can stall."""

import hashlib
import io
import json
import random
import signal
import subprocess
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from orchestrator.schema.errors import ToolchainError
from orchestrator.toolchain.conda import prefixes as conda

PAYLOAD = random.Random(0).randbytes(300_000)
PACKAGES = {
    "tool": ["library >=1", "llvmdev"],
    "library": [],
    "llvmdev": ["only-for-dev"],
    "only-for-dev": [],
    "for-a-mac": ["__osx >=11", "library", "libgcc"],
    "libgcc": [],
    "extra": ["library"],
}
INSTALLER = """
from orchestrator.toolchain.conda import prefixes as conda
print(conda.install("tool", ["tool"]))
"""


def channel_files():
    files, records = {}, {}
    for name, depends in PACKAGES.items():
        index = {
            "name": name,
            "version": "1",
            "build": "0",
            "build_number": 0,
            "depends": depends,
            "subdir": "noarch",
            "noarch": "generic",
        }
        members = {
            "info/index.json": json.dumps(index).encode(),
            "info/files": f"share/{name}\n".encode(),
            f"share/{name}": PAYLOAD,
        }
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w:bz2") as tar:
            for path, content in members.items():
                member = tarfile.TarInfo(path)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
        file = f"{name}-1-0.tar.bz2"
        body = files[f"/channel/noarch/{file}"] = archive.getvalue()
        records[file] = {**index, "size": len(body), "sha256": hashlib.sha256(body).hexdigest()}
    return {**files, "/channel/noarch/repodata.json": json.dumps({"packages": records}).encode()}


FILES = channel_files()


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200 if self.path in FILES else 404)
        self.send_header("Content-Length", str(len(FILES.get(self.path, b""))))
        self.end_headers()

    def do_GET(self):
        self.server.requests.append(self.path)
        self.do_HEAD()
        body = FILES.get(self.path, b"")
        self.wfile.write(body[: len(body) // 2])
        if "/tool-" in self.path:
            self.server.halfway.set()
            self.server.flowing.wait()
        self.wfile.write(body[len(body) // 2 :])

    def log_message(self, *args):
        pass


@pytest.fixture
def channel(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.halfway, server.flowing = [], threading.Event(), threading.Event()
        server.handle_error = lambda *args: None
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("ORCH_CONDA_CHANNEL", f"http://127.0.0.1:{server.server_port}/channel")
        monkeypatch.setenv("ORCH_TOOLS_DIR", str(tmp_path))
        yield server
        server.flowing.set()
        server.shutdown()


def start_installer():
    return subprocess.Popen([sys.executable, "-c", INSTALLER], stdout=subprocess.PIPE)


def test_only_what_is_needed_is_fetched_with_progress_and_only_once(channel):
    channel.flowing.set()
    events = []
    prefix = conda.install("tool", ["tool"], events.append)
    assert {path.name for path in (prefix / "share").iterdir()} == {"tool", "library"}
    assert any(event.total and event.done == event.total for event in events)
    assert events[-1].finished
    channel.requests.clear()
    assert conda.install("tool", ["tool"]) == prefix
    assert channel.requests == []


def test_a_part_left_for_later_is_added_alone_and_need_not_be_offered(channel):
    channel.flowing.set()
    prefix = conda.install("tool", ["tool", "extra", "absent"], later=["extra", "absent"])
    assert not (prefix / "share" / "extra").exists()
    channel.requests.clear()
    conda.add("extra", prefix, "extra", "1", lambda event: None)
    assert (prefix / "share" / "extra").read_bytes() == PAYLOAD
    assert [path for path in channel.requests if "tar" in path] == [
        "/channel/noarch/extra-1-0.tar.bz2"
    ]
    with pytest.raises(conda.NotOfferedError, match="has no absent=1 for"):
        conda.add("absent", prefix, "absent", "1", lambda event: None)
    assert conda.holds(prefix, "extra") and conda.holds(prefix, "tool")


def test_another_platforms_files_come_without_what_only_running_them_here_needs(channel):
    prefix = conda.install("files", ["@osx-arm64", "for-a-mac"])
    files = {str(path.relative_to(prefix)) for path in prefix.glob("*/*")}
    assert files == {"share/for-a-mac", "share/libgcc"}
    assert any("/osx-arm64/" in path for path in channel.requests)
    with pytest.raises(conda.NotOfferedError, match="has no for-a-mac for linux-aarch64"):
        conda.install("files", ["@linux-aarch64", "for-a-mac"])


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_download_is_not_taken_for_whole(channel, stop):
    installer = start_installer()
    assert channel.halfway.wait(60)
    installer.send_signal(stop)
    installer.communicate(timeout=60)
    assert not conda.prefix_of("tool", ["tool"]).exists()
    channel.flowing.set()
    assert (conda.install("tool", ["tool"]) / "share" / "tool").read_bytes() == PAYLOAD


def test_two_processes_share_one_download(channel):
    installer = start_installer()
    assert channel.halfway.wait(60)
    prefix = conda.install("tool", ["tool"], lambda event: channel.flowing.set())
    assert installer.communicate()[0].decode().strip() == str(prefix)
    assert sum("/tool-" in path for path in channel.requests) == 1


def test_a_frozen_download_gives_up(channel, monkeypatch):
    monkeypatch.setattr(conda, "SILENCE_LIMIT_S", 0.5)
    with pytest.raises(ToolchainError, match=r"nothing arrived for 0\.5 s"):
        conda.install("tool", ["tool"])


def test_a_version_that_the_channel_lacks_is_bad_input(channel):
    with pytest.raises(ToolchainError, match="has no tool=99") as caught:
        conda.install("tool", ["tool=99"])
    assert caught.value.exit_status == 2


def test_offline_the_error_points_to_an_installed_llvm_and_keeps_secrets(channel, monkeypatch):
    channel.shutdown()
    channel.server_close()
    address = f"http://me:hunter2@127.0.0.1:{channel.server_port}/channel"
    monkeypatch.setenv("ORCH_CONDA_CHANNEL", address)
    with pytest.raises(ToolchainError, match=r"download .* failed.*--llvm system") as caught:
        conda.install("llvm-17", ["mlir=17"])
    assert "hunter2" not in str(caught.value)
