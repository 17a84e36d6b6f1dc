import subprocess
import tempfile
from pathlib import Path

import pytest

from orchestrator.schema.errors import AccessError
from tests.support.ssh.link import Link
from tests.support.ssh.sshd import Sshd, make_key, openssh


@pytest.fixture
def agent(eventually):
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "agent"
        command = [openssh() / "bin" / "ssh-agent", "-D", "-a", path]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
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


@pytest.mark.parametrize(("kind", "form"), [("rsa", "PEM"), ("rsa", "RFC4716"), ("ecdsa", "PEM")])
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


@pytest.mark.parametrize("kind", ["ed25519", "rsa"])
def test_user_certificates(server, board, connect, tool, agent, tmp_path, kind):
    server.authorized_keys.write_text(f"cert-authority {make_key(tmp_path / 'ca')}")
    key = tmp_path / "key"
    make_key(key, kind)
    tool("ssh-keygen", "-s", tmp_path / "ca", "-I", "me", "-n", server.user, f"{key}.pub")
    connect(board(f"IdentityFile {key}"))
    tool("ssh-add", key, SSH_AUTH_SOCK=agent)
    moved = Path(f"{key}-cert.pub").rename(tmp_path / "elsewhere")
    connect(board(f"IdentityFile {key}", f"CertificateFile {moved}"))
    connect(board(f"IdentityAgent {agent}", "IdentitiesOnly no", keys=False))


def test_a_server_that_wants_a_password_gets_no_prompt(tmp_path, stack, connect):
    options = ["PubkeyAuthentication no", "PasswordAuthentication yes"]
    with pytest.raises(AccessError, match="the server wants password"):
        connect(stack.enter_context(Sshd(tmp_path, options=options)).address)
