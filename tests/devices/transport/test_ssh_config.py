import socket

import pytest

from orchestrator.schema.errors import AccessError, DeviceError, LinkError
from orchestrator.system import resolver
from tests.support.ssh.link import Link
from tests.support.ssh.sshd import Sshd, free_port


def test_include_and_match(server, board, connect, stack, tmp_path):
    link = stack.enter_context(Link(server.port))
    included = tmp_path / "included"
    included.write_text(f"Match originalhost board\nPort {link.port} # note\nProxyJump none\n")
    included.chmod(0o600)
    connect(board(f"Include {included}", "Match final all", "RequestTTY force"))
    assert link.connections == 1


def test_a_broken_config_names_its_line(board, connect):
    with pytest.raises(DeviceError, match=r"config: line 1: Bad configuration option: prot"):
        connect(board("Prot 22"))


def test_a_config_that_hangs_meets_the_deadline(board, connect):
    with pytest.raises(DeviceError, match="Match exec"):
        connect(board('Match exec "sleep 600"'), 0.3)


@pytest.mark.parametrize("field", ["host", "user"])
@pytest.mark.parametrize("text", ["-oProxyCommand=touch made", "$(touch made)"])
def test_names_never_become_options_or_commands(board, connect, tmp_path, monkeypatch, field, text):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DeviceError, match=f"not a valid {field} name"):
        connect(board("ProxyCommand echo %h %r").model_copy(update={field: text}))
    assert not (tmp_path / "made").exists()


def test_a_name_that_does_not_resolve(board, connect, monkeypatch):
    # Numeric look-ups alone, so that no query leaves this machine.
    monkeypatch.setattr(resolver, "IS_UNSAFE_HERE", False)
    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda *a: look_up(*a, flags=socket.AI_NUMERICHOST))
    with pytest.raises(DeviceError, match=r"'board\.invalid' does not resolve"):
        connect(board("HostName board.invalid"))


@pytest.fixture
def jump(tmp_path, stack):
    return stack.enter_context(Sshd(tmp_path / "jump"))


def hop(name, server):
    own = server.ssh_config.read_text().replace("Host *", f"Host {name}")
    return f"{own}HostName 127.0.0.1\nPort {server.port}"


def test_a_chain_of_jump_hosts(board, jump, connect, stack):
    first, second = (stack.enter_context(Link(jump.port)) for _ in range(2))
    chain = f"ProxyJump gate:{first.port},{jump.user}@gate:{second.port}"
    transport = connect(board(hop("gate", jump), "Host board", chain))
    assert transport.run("echo far", 30).stdout == b"far\n"
    assert (first.connections, second.connections) == (1, 1)


def test_a_jump_hosts_failures_are_told_apart(board, jump, connect):
    lines = (hop("gate", jump), "Host board", "ProxyJump gate")
    with pytest.raises(LinkError, match=r"through jump host gate .*Connection refused"):
        connect(board(*lines, f"Port {free_port()}"), 2)
    jump.authorized_keys.write_text("")
    with pytest.raises(AccessError, match="login to jump host gate was refused"):
        connect(board(*lines))
    jump.known_hosts.write_text(f"* {(jump.folder / 'client_key.pub').read_text()}")
    with pytest.raises(AccessError, match="host key of jump host gate has changed"):
        connect(board(*lines))
    jump.known_hosts.write_text("")
    with pytest.raises(AccessError, match="host key of jump host gate is unknown"):
        connect(board(*lines))


def test_proxy_command(board, jump, connect):
    command = f"ssh -F {jump.ssh_config} -p {jump.port} -W %h:%p 127.0.0.1"
    assert connect(board(f"ProxyCommand {command}")).run("echo far", 30).stdout == b"far\n"
    assert "Accepted" in jump.log.read_text()


def test_a_failing_proxy_command_is_not_quoted(board, connect):
    with pytest.raises(LinkError, match="ProxyCommand ended with status 7") as failure:
        connect(board("ProxyCommand sh -c 'echo token=sesame >&2; exit 7'"), 1.5)
    assert "sesame" not in str(failure.value)
