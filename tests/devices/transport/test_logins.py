import re
import socket
import subprocess
import tempfile
from itertools import product
from pathlib import Path

import pytest

from orchestrator.schema.errors import AccessError, DeviceError
from tests.support.ssh.dropbear import Dropbear
from tests.support.ssh.link import Link
from tests.support.ssh.sshd import Sshd, make_key, openssh


@pytest.fixture
def agent(eventually):
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "agent"
        command = [openssh() / "bin" / "ssh-agent", "-D", "-a", path]
        declining = {"SSH_ASKPASS": "false", "SSH_ASKPASS_REQUIRE": "force"}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=declining) as process:
            process.stdout.readline()
            eventually(path.exists)
            yield str(path)
            process.terminate()


def test_a_refused_key_is_named_and_not_retried(server, stack, connect):
    link = stack.enter_context(Link(server.port))
    server.authorized_keys.write_text("")
    with pytest.raises(AccessError, match=r"login as .* refused: it did not accept .*client_key"):
        connect(server.address_at(link.port))
    assert link.connections == 1


@pytest.mark.parametrize(
    ("kind", "form"),
    [*product(["rsa", "ecdsa"], ["PEM", "PKCS8", "RFC4716"]), ("ed25519", "PKCS8")],
)
def test_missing_broken_and_wrong_keys_do_not_hide_the_good_one(
    server, board, connect, tool, tmp_path, kind, form
):
    server.authorized_keys.write_text(make_key(tmp_path / "good", kind))
    tool("ssh-keygen", "-p", "-m", form, "-N", "", "-f", tmp_path / "good")
    (tmp_path / "good.pub").unlink()
    (tmp_path / "broken").write_text("not a key")
    make_key(tmp_path / "wrong")
    names = ("missing", "broken", "wrong", "good")
    connect(board(*(f"IdentityFile {tmp_path}/{name}" for name in names)))


@pytest.mark.parametrize("form", ["PEM", "PKCS8", "RFC4716"])
def test_only_a_key_with_a_passphrase_is_said_to_have_one(board, connect, tool, tmp_path, form):
    make_key(tmp_path / "locked", "ecdsa")
    tool("ssh-keygen", "-p", "-a", "1", "-m", form, "-N", "sesame", "-f", tmp_path / "locked")
    (tmp_path / "broken").write_text("not a key")
    with pytest.raises(AccessError, match=r"locked has a passphrase.*broken is not a key"):
        connect(board(*(f"IdentityFile {tmp_path}/{n}" for n in ("locked", "broken")), keys=False))


@pytest.mark.parametrize("kind", ["one try", "dropbear"])
def test_wrong_keys_beyond_the_servers_patience(kind, tmp_path, stack, connect):
    folder = tmp_path / "server"
    server = Dropbear(folder) if kind == "dropbear" else Sshd(folder, options=["MaxAuthTries 1"])
    stack.enter_context(server)
    wrong = [tmp_path / f"wrong{number}" for number in range(12)]
    for path in wrong:
        make_key(path)
    lines = "".join(f"IdentityFile {path}\n" for path in wrong)
    server.ssh_config.write_text(lines + server.ssh_config.read_text())
    connect(server.address, 120)
    server.client_key.unlink()
    with pytest.raises(AccessError, match=r"did not accept .*wrong3 and 8 more"):
        connect(server.address, 120)


def test_the_key_at_which_a_server_hangs_up_is_offered_again(tmp_path, stack, connect):
    server = stack.enter_context(Sshd(tmp_path, options=["MaxAuthTries 2", "LogLevel VERBOSE"]))
    for name in ("first", "second"):
        make_key(tmp_path / name)
    lines = f"IdentityFile {tmp_path}/first\nIdentityFile {tmp_path}/second\n"
    server.ssh_config.write_text(lines + server.ssh_config.read_text())
    connect(server.address)
    assert server.log.read_text().count("Failed publickey") == 3


def test_a_server_that_wants_two_keys(tmp_path, stack, connect):
    server = Sshd(tmp_path, options=["AuthenticationMethods publickey,publickey"])
    with pytest.raises(AccessError, match="accepted, but is not enough"):
        connect(stack.enter_context(server).address)
    with server.authorized_keys.open("a") as authorized:
        authorized.write(make_key(tmp_path / "second"))
    connect(server.address.model_copy(update={"identity_file": f"{tmp_path}/second"}))


@pytest.mark.parametrize(
    "only",
    [
        "Ciphers chacha20-poly1305@openssh.com",
        "KexAlgorithms sntrup761x25519-sha512@openssh.com",
        "MACs umac-128-etm@openssh.com",
    ],
)
def test_the_advice_for_no_common_algorithm_mends_it(only, tmp_path, stack, connect):
    with pytest.raises(DeviceError, match="no algorithm in common") as refusal:
        connect(stack.enter_context(Sshd(tmp_path / "before", options=[only])).address)
    algorithm, keyword = re.search(r"Add (\S+) to `(\w+)`", str(refusal.value)).groups()
    assert keyword == only.split()[0]
    connect(stack.enter_context(Sshd(tmp_path / "after", options=[f"{only},{algorithm}"])).address)


def test_a_server_that_signs_only_with_sha1_needs_another_host_key(tmp_path, stack, connect):
    make_key(tmp_path / "rsa", "rsa")
    options = [f"HostKey {tmp_path}/rsa", "HostKeyAlgorithms ssh-rsa"]
    with pytest.raises(DeviceError, match="Give it an Ed25519 host key"):
        connect(stack.enter_context(Sshd(tmp_path, options=options)).address)


def test_the_inventorys_key_and_tokens_in_paths(server, board, connect, tmp_path):
    key = server.client_key.rename(tmp_path / "board-127.0.0.1")
    connect(board(f"IdentityFile {tmp_path}/%n-%h", keys=False))
    connect(board(keys=False).model_copy(update={"identity_file": str(key)}))
    with pytest.raises(AccessError, match="Cannot read the key"):
        connect(board().model_copy(update={"identity_file": f"{key}-gone"}))


def test_a_key_with_a_passphrase_needs_the_agent(server, board, connect, tool, agent):
    tool("ssh-add", server.client_key, SSH_AUTH_SOCK=agent)
    tool("ssh-keygen", "-p", "-a", "1", "-N", "sesame", "-f", server.client_key)
    with pytest.raises(AccessError, match=r"has a passphrase.*ssh-add"):
        connect(board())
    connect(board(f"IdentityAgent {agent}"))


def test_a_key_held_only_by_a_crowded_agent(
    server, board, connect, tool, agent, tmp_path, monkeypatch
):
    for number in range(8):
        make_key(tmp_path / f"key{number}")
    server.authorized_keys.write_text(make_key(tmp_path / "key8", "rsa"))
    tool("ssh-add", *(tmp_path / f"key{number}" for number in range(9)), SSH_AUTH_SOCK=agent)
    monkeypatch.setenv("SSH_AUTH_SOCK", agent)
    connect(board("IdentityAgent SSH_AUTH_SOCK", "IdentitiesOnly no", keys=False))
    with pytest.raises(AccessError, match="no usable key"):
        connect(board("IdentityAgent SSH_AUTH_SOCK", keys=False))
    connect(board("IdentityAgent SSH_AUTH_SOCK", f"IdentityFile {tmp_path}/key8.pub", keys=False))


def test_a_dead_agent_does_not_stop_a_key_file(board, connect):
    connect(board("IdentityAgent /nonexistent"))


def test_a_silent_agent_does_not_stop_a_key_file(board, connect, agent):
    with socket.create_server(f"{agent}-silent", family=socket.AF_UNIX):
        connect(board(f"IdentityAgent {agent}-silent"))


def test_an_agent_that_does_not_sign(server, board, connect, tool, agent, tmp_path):
    make_key(tmp_path / "guarded")
    tool("ssh-add", "-c", tmp_path / "guarded", SSH_AUTH_SOCK=agent)
    lines = (f"IdentityAgent {agent}", f"IdentityFile {tmp_path}/guarded")
    connect(board(*lines))
    with pytest.raises(AccessError, match="The agent did not sign"):
        connect(board(*lines, keys=False))


@pytest.mark.parametrize("kind", ["ed25519", "rsa"])
def test_user_certificates(server, board, connect, tool, agent, tmp_path, kind):
    server.authorized_keys.write_text(f"cert-authority {make_key(tmp_path / 'ca')}")
    key = tmp_path / "key"
    make_key(key, kind)
    tool("ssh-keygen", "-s", tmp_path / "ca", "-I", "me", "-n", server.user, f"{key}.pub")
    connect(board(f"IdentityFile {key}"))
    connect(board(f"IdentityFile {key}-cert.pub"))
    tool("ssh-add", key, SSH_AUTH_SOCK=agent)
    moved = Path(f"{key}-cert.pub").rename(tmp_path / "elsewhere")
    connect(board(f"IdentityFile {key}", f"CertificateFile {moved}"))
    connect(board(f"IdentityAgent {agent}", "IdentitiesOnly no", keys=False))


def test_a_server_that_wants_a_password_gets_no_prompt(tmp_path, stack, connect):
    options = ["PubkeyAuthentication no", "PasswordAuthentication yes"]
    with pytest.raises(AccessError, match="the server wants password"):
        connect(stack.enter_context(Sshd(tmp_path, options=options)).address)
