"""`transport: command`, beyond what every transport promises."""

import shlex
from contextlib import closing
from pathlib import Path

import pytest

from orchestrator.devices.transport.command import CommandTransport
from orchestrator.schema.errors import DeviceError, LinkError
from tests.support.command import need


@pytest.fixture
def reach(stack):
    def reach(*command, timeout_s=60):
        transport = stack.enter_context(closing(CommandTransport(command)))
        transport.connect(timeout_s)
        return transport

    return reach


@pytest.mark.parametrize("shell", ["bash", "zsh -f", "tcsh -f", "busybox sh"])
def test_any_shell_will_do_whatever_it_prints_first(reach, shell, tmp_path):
    program, *options = shell.split()
    started = f"printf 'Welcome'; echo warning >&2; exec {shlex.join([need(program), *options])}"
    transport = reach("sh", "-c", started)
    transport.upload({"a": Path(__file__)}, f"{tmp_path}/to", 60)
    done = transport.run(f"ls {tmp_path}/to; echo e >&2", 60)
    assert (done.status, done.stdout, done.stderr) == (0, b"a\n", b"e\n")


@pytest.mark.parametrize("redirection", ["2>&1", "2>/dev/null"])
def test_a_command_may_mix_or_drop_stderr(reach, redirection):
    done = reach("sh", "-c", f"exec sh {redirection}").run("echo e >&2; echo out; exit 3", 60)
    assert (done.status, done.stdout) == (3, b"out\n")


def test_the_systems_own_ssh(reach, server):
    words = ("-F", str(server.ssh_config), "-p", str(server.port), "127.0.0.1")
    assert reach("ssh", *words).run("echo $HOME", 60).stdout.decode() == f"{server.home}\n"
    with pytest.raises(DeviceError, match=r"gives a terminal.*Leave out -t"):
        reach("ssh", "-tt", *words)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["no-such-program"], "There is no program no-such-program"),
        (["sh", "-c", "exec sh </dev/null"], r"sh ended and gave no shell \(no output\).*exec -i"),
        (["sh", "-c", 'echo "no box $0" >&2', "token-1234"], r"gave no shell \(no box \*\*\*\)"),
        (["cat"], "cat gave no shell in time"),
    ],
)
def test_a_command_that_gives_no_shell_is_named_without_its_secrets(reach, command, words):
    with pytest.raises(DeviceError, match=words):
        reach(*command, timeout_s=1 if command == ["cat"] else 60)


def test_a_command_that_dies_is_a_lost_link(reach):
    with pytest.raises(LinkError, match="link was cut"):
        reach("sh").stream("kill -KILL $PPID; exec cat", print, 60)


def test_nothing_is_left_of_a_command_that_hangs(reach, tmp_path, ends):
    with pytest.raises(LinkError, match="in time"):
        reach("sh", "-c", f"sleep 600 & echo $! >{tmp_path}/pid; wait", timeout_s=4)
    ends(tmp_path / "pid")
