"""A controller whose `sw_vers` and `ssh-add` are stand-ins for a Mac's."""

import errno
import os
import plistlib
import shutil
from pathlib import Path

import pytest

from orchestrator.devices.transport.ssh import wire
from orchestrator.doctor import launchd
from orchestrator.schema.errors import AccessError, DeviceError, LinkError
from orchestrator.schema.inventory import Device, SshAddress
from orchestrator.schema.request import Request
from tests.support.board import Board
from tests.support.command import run_orch
from tests.support.ssh.sshd import openssh

REMOTE = [Device(name="pi", transport="ssh", ssh=SshAddress(host="pi.invalid"))]
PLIST = "local.orch.nightly.plist"


@pytest.fixture
def mac(tmp_path, monkeypatch):
    mac = Board(tmp_path / "mac")
    mac.answers("sw_vers", {"-productVersion": "15.3.1"})
    monkeypatch.setenv("PATH", mac.path)
    return mac


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("Documents/lab", "orch"):
        (tmp_path / "home" / name).mkdir(parents=True)
        (tmp_path / "home" / name / "lab.yaml").write_text("devices: {pi: {host: pi.invalid}}")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(launchd, "_DAEMONS", tmp_path / "daemons")
    return tmp_path / "home"


def test_a_passphrase_in_the_keychain_serves_with_no_agent(mac, server, board, connect, tool):
    shutil.copy(server.client_key, mac.root / "unlocked")
    tool("ssh-keygen", "-p", "-a", "1", "-N", "sesame", "-f", server.client_key)
    (mac.bin / "ssh-agent").symlink_to(openssh() / "bin/ssh-agent")
    mac.answers("ssh-add", {"-q --apple-load-keychain": "No identity found in the keychain."})
    with pytest.raises(AccessError, match=r"has a passphrase.*ssh-add --apple-use-keychain"):
        connect(board())
    load = f'{openssh()}/bin/ssh-add "$root/unlocked"; echo "$SSH_AUTH_SOCK" >"$root/agent"'
    mac.command("ssh-add", f'[ "$*" = "-q --apple-load-keychain" ] || exit 1; {load}')
    assert connect(board("IdentityAgent none")).run("true", 30).status == 0
    assert not Path(mac.read("agent")).parent.exists()


def test_the_keychain_is_left_alone_for_a_key_with_no_passphrase(mac, board, connect):
    mac.command("ssh-agent", 'touch "$root/asked"')
    connect(board())
    assert not (mac.root / "asked").exists()


def test_another_ssh_is_told_to_pass_over_apples_keyword(board, connect):
    with pytest.raises(DeviceError, match="IgnoreUnknown UseKeychain"):
        connect(board("UseKeychain yes"))
    connect(board("IgnoreUnknown UseKeychain", "UseKeychain yes"))


@pytest.mark.parametrize(("release", "is_named"), [("14.7", False), ("26.0", True)])
def test_no_route_to_host_may_be_a_permission(mac, board, connect, monkeypatch, release, is_named):
    def withheld(*_):
        raise OSError(errno.EHOSTUNREACH, os.strerror(errno.EHOSTUNREACH))

    mac.answers("sw_vers", {"-productVersion": release})
    monkeypatch.setattr(wire.Wire, "connect", withheld)
    monkeypatch.setattr("orchestrator.devices.transport.ssh.transport._BACK_OFF_S", ())
    with pytest.raises(LinkError, match="No route to host") as raised:
        connect(board())
    assert ("Local Network" in str(raised.value)) == is_named


def findings(devices=REMOTE):
    return {each.check: each for each in launchd.check_launchd(Request(), devices)}


def test_an_agent_in_a_protected_folder_is_warned_of_twice(mac, home, monkeypatch):
    (home / "link").symlink_to(home / "Documents/lab")
    monkeypatch.chdir(home / "link")
    assert findings()["launchd"].state == "unknown"
    monkeypatch.chdir(home / "orch")
    assert findings()["launchd"].state == "ok"

    options = ("--hosts", home / "link/lab.yaml", "--out", home / "Library/LaunchAgents")
    said = run_orch("schedule", "launchd", *options, cwd=home / "orch").stderr
    assert f"out of ~/Documents, and a night needs {home}/Documents/lab/lab.yaml." in said
    assert "Local Network permission, which Terminal does not, to reach: pi." in said
    assert "pmset repeat wakeorpoweron MTWRFSU 03:17:00" in said
    seen = findings()
    assert (seen["launchd"].state, seen["network"].state) == ("warning", "unknown")
    assert "launchctl kickstart" in seen["network"].fix
    assert "network" not in findings([Device(name="here", transport="local")])


def test_a_daemon_runs_as_its_user_and_needs_no_permission(mac, home, tmp_path):
    options = ("--hosts", "lab.yaml", "--daemon", "--out", tmp_path / "daemons")
    said = run_orch("schedule", "launchd", *options, cwd=home / "orch").stderr
    assert "launchctl bootstrap system" in said and "would fail" not in said
    job = plistlib.loads((tmp_path / "daemons" / PLIST).read_bytes())
    assert (job["UserName"], job["EnvironmentVariables"]["HOME"]) == (home.owner(), str(home))
    assert {each.state for each in findings().values()} == {"ok"}
    assert "is for launchd" in run_orch("schedule", "cron", "--daemon", cwd=home, status=2).stderr


def test_another_system_hears_nothing_of_launchd(mac):
    mac.answers("sw_vers", {})
    assert not findings()
