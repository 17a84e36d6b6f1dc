import base64
import re
import subprocess
import threading

import paramiko
import pytest

from orchestrator.devices.transport.ssh.budget import Budget
from orchestrator.devices.transport.ssh.config import Settings
from orchestrator.devices.transport.ssh.host_keys import HostKeyPolicy
from orchestrator.schema.errors import AccessError
from tests.support.ssh.link import Link
from tests.support.ssh.sshd import Sshd, make_key


def test_an_unknown_key_is_refused_once_and_the_advice_mends_it(server, stack, connect):
    link = stack.enter_context(Link(server.port))
    server.known_hosts.unlink()
    with server.ssh_config.open("a") as config:
        config.write("StrictHostKeyChecking no\n")
    with pytest.raises(AccessError, match=r"is unknown \(SHA256:") as refusal:
        connect(server.address_at(link.port))
    assert link.connections == 1
    assert "Accepted" not in server.log.read_text()
    advice = str(refusal.value).partition("with: ")[2]
    subprocess.run(advice.replace("=ask", "=accept-new"), shell=True, check=True)
    connect(server.address_at(link.port))


@pytest.mark.parametrize("nowhere", ["/dev/null", "none"])
def test_where_ssh_keeps_no_keys_the_advice_is_the_inventorys_file(
    board, connect, tmp_path, nowhere
):
    address = board(f"UserKnownHostsFile {nowhere}", "StrictHostKeyChecking no")
    with pytest.raises(AccessError, match=r"is unknown.*Set `known_hosts` in the inventory"):
        connect(address)
    address = address.model_copy(update={"known_hosts": f"{tmp_path}/lab hosts"})
    with pytest.raises(AccessError, match="is unknown") as refusal:
        connect(address)
    advice = str(refusal.value).partition("with: ")[2]
    subprocess.run(advice.replace("=ask", "=accept-new"), shell=True, check=True)
    connect(address)


def test_a_changed_key_is_refused_and_the_advice_removes_it(server, connect, tmp_path):
    server.known_hosts.write_text(f"\n[127.0.0.1]:{server.port} {make_key(tmp_path / 'old')}\n")
    with pytest.raises(AccessError, match=r"has changed.*known_hosts:2") as refusal:
        connect(server.address)
    subprocess.run(re.search("run: (.*) &&", str(refusal.value))[1], shell=True, check=True)
    with pytest.raises(AccessError, match="is unknown"):
        connect(server.address)


def test_hashed_names_are_found_among_other_lines(server, connect, tool, tmp_path):
    server.known_hosts.write_text(f"[127.0.0.1]:{server.port} {server.host_public_key}\n")
    tool("ssh-keygen", "-H", "-f", server.known_hosts)
    hashed, other = server.known_hosts.read_text(), make_key(tmp_path / "other")
    assert hashed.startswith("|1|")
    junk = f"# note\nbroken\n|1|x y z\n@cert-authority * {other}\n@revoked * {other}\n"
    server.known_hosts.write_text(junk + hashed)
    connect(server.address)


@pytest.mark.parametrize(
    ("hosts", "known"),
    [
        ("a,[127.0.0.?]:*", True),
        ("127.0.0.1", True),
        ("*,!*127.0.0.1*", False),
        ("127.0.0.10", False),
    ],
)
def test_host_patterns(server, connect, hosts, known):
    server.known_hosts.write_text(f"{hosts} {server.host_public_key}\n")
    if known:
        connect(server.address)
    else:
        with pytest.raises(AccessError, match="is unknown"):
            connect(server.address)


def test_revoked_keys_are_refused(server, board, connect, tool, tmp_path):
    tool("ssh-keygen", "-k", "-f", tmp_path / "empty")
    tool("ssh-keygen", "-k", "-f", tmp_path / "list", f"{server.host_key}.pub")
    connect(board(f"RevokedHostKeys {tmp_path}/empty"))
    for file in (tmp_path / "list", f"{server.host_key}.pub"):
        with pytest.raises(AccessError, match="is revoked"):
            connect(board(f'RevokedHostKeys "{file}"'))
    with server.known_hosts.open("a") as known_hosts:
        known_hosts.write(f"@revoked * {server.host_public_key}\n")
    with pytest.raises(AccessError, match=r"is revoked by .*known_hosts:2"):
        connect(server.address)


def test_alias_global_file_and_inventory_file(server, board, connect, tmp_path):
    file = tmp_path / "lab hosts"
    file.write_text(f"pi {server.host_public_key}\n")
    server.known_hosts.unlink()
    connect(board("HostKeyAlias pi", f'GlobalKnownHostsFile /nonexistent "{file}"'))
    connect(board("HostKeyAlias pi").model_copy(update={"known_hosts": str(file)}))


@pytest.mark.parametrize("kind", ["ecdsa", "rsa"])
def test_the_server_is_asked_for_the_key_type_that_is_known(kind, tmp_path, stack, connect):
    public = make_key(tmp_path / "second", kind)
    server = stack.enter_context(Sshd(tmp_path, options=[f"HostKey {tmp_path}/second"]))
    server.known_hosts.write_text(f"* {public}\n")
    connect(server.address)


@pytest.fixture
def certified(tmp_path, stack, tool):
    def certified(*flags, signer="ca"):
        certificate = tmp_path / "host_key-cert.pub"
        server = Sshd(tmp_path, options=[f"HostCertificate {certificate}"])
        server.known_hosts.write_text(f"@cert-authority * {make_key(tmp_path / 'ca')}\n")
        make_key(tmp_path / "stranger")
        sign = ["-s", tmp_path / signer, "-I", "board", "-h", *flags, f"{server.host_key}.pub"]
        tool("ssh-keygen", *sign)
        return stack.enter_context(server)

    return certified


def test_a_host_certificate_is_accepted_until_its_authority_is_revoked(certified, connect):
    server = certified("-n", "pi,127.0.0.1")
    connect(server.address)
    line = server.known_hosts.read_text()
    server.known_hosts.write_text(line + line.replace("@cert-authority", "@revoked"))
    with pytest.raises(AccessError, match="is revoked"):
        connect(server.address)


@pytest.mark.parametrize(
    ("flags", "signer", "fault"),
    [
        (["-n", "other"], "ca", "is for another host"),
        (["-n", "127.0.0.1", "-V", "-2d:-1d"], "ca", "has expired"),
        (["-n", "127.0.0.1"], "stranger", "unknown authority"),
    ],
)
def test_bad_host_certificates_are_refused(certified, connect, flags, signer, fault):
    with pytest.raises(AccessError, match=fault):
        connect(certified(*flags, signer=signer).address)


def test_a_damaged_certificate_is_refused(certified, tmp_path):
    # sshd will not serve such a certificate, so the policy is asked directly.
    server = certified("-n", "127.0.0.1")
    blob = base64.b64decode((tmp_path / "host_key-cert.pub").read_text().split()[1])
    policy = HostKeyPolicy(Settings(server.address, Budget(30, threading.Event())))
    policy.missing_host_key(None, "", paramiko.Ed25519Key(data=blob))
    with pytest.raises(AccessError, match="no valid signature"):
        policy.missing_host_key(
            None, "", paramiko.Ed25519Key(data=blob.replace(b"board", b"other"))
        )
