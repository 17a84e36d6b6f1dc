import math
import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from orchestrator.devices.transport import exchange
from orchestrator.devices.transport.ssh import SshTransport, budget
from orchestrator.schema.errors import LinkError, StoppedError
from orchestrator.system import resolver
from tests.support.ssh.link import Link


@pytest.fixture
def link(server, stack):
    return stack.enter_context(Link(server.port))


@pytest.fixture
def address(server, link):
    return server.address_at(link.port)


def test_a_visit_takes_at_most_15_round_trips(server, stack, connect, tmp_path):
    link = stack.enter_context(Link(server.port, rtt_s=0.05))
    (tmp_path / "file").write_bytes(os.urandom(20_000))
    transport = connect(server.address_at(link.port))
    transport.run("uname", 30)
    transport.upload({f"f{i}": tmp_path / "file" for i in range(7)}, f"{tmp_path}/work", 30)
    transport.stream("echo done", lambda _: None, 30)
    assert 6 <= link.round_trips <= 15
    assert link.bytes_up > 140_000


def test_a_refused_port_is_given_up_after_four_attempts(link, address, connect, monkeypatch):
    link.refuse()
    look_up = Mock(wraps=resolver.look_up)
    monkeypatch.setattr(resolver, "look_up", look_up)
    with pytest.raises(LinkError, match=f"127.0.0.1 port {link.port} was refused"):
        connect(address, 120)
    assert look_up.call_count == 4


def test_on_a_mac_no_name_is_looked_up_in_the_process_that_forks(address, connect, monkeypatch):
    monkeypatch.setattr(resolver, "IS_UNSAFE_HERE", True)
    monkeypatch.setattr(socket, "getaddrinfo", Mock(side_effect=AssertionError))
    assert connect(address).run("true", 30).status == 0
    with pytest.raises(socket.gaierror):
        resolver.look_up("::1", 22, socket.AF_INET, 30)


def test_a_port_that_opens_late_is_reached(link, address, connect, monkeypatch):
    steps, look_up = iter([link.refuse, link.listen]), resolver.look_up

    def before_each_attempt(host, port, *rest, **options):
        if port == link.port:
            next(steps)()
        return look_up(host, port, *rest, **options)

    monkeypatch.setattr(resolver, "look_up", before_each_attempt)
    assert connect(address).run("true", 30).status == 0


@pytest.mark.parametrize("after_bytes", [10, 1500, 4500])
def test_a_cut_while_connecting_is_retried_quietly(link, address, connect, after_bytes, capfd):
    link.cut(after_bytes)
    assert connect(address).run("true", 30).status == 0
    assert link.connections == 2
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("after_bytes", [0, 4500])
def test_a_freeze_while_connecting_times_out(link, address, connect, after_bytes):
    link.freeze(after_bytes)
    with pytest.raises(LinkError, match="timed out"):
        connect(address, 1)


def test_close_stops_a_frozen_connect(link, address, eventually):
    link.freeze()
    transport = SshTransport(address)
    with ThreadPoolExecutor() as pool:
        attempt = pool.submit(transport.connect, 3600)
        eventually(lambda: link.connections)
        transport.close()
        assert isinstance(attempt.exception(), StoppedError)


@pytest.mark.parametrize(("fault", "cause"), [("cut", "was cut"), ("freeze", "froze")])
def test_a_broken_upload_leaves_no_file(link, address, connect, tmp_path, eventually, fault, cause):
    (tmp_path / "big").write_bytes(bytes(20 << 20))
    transport, work = connect(address), tmp_path / "work"
    transport.run(f"mkdir {work}", 30)
    getattr(link, fault)(after_bytes=200_000)
    with pytest.raises(LinkError, match=f"{cause}.* while uploading"):
        transport.upload({"big": tmp_path / "big"}, str(work), 1 if fault == "freeze" else 30)
    assert not (work / "big").exists()
    link.cut()
    eventually(lambda: not any(work.iterdir()))


def test_a_slow_upload_may_outlast_its_deadline(server, stack, connect, tmp_path):
    link = stack.enter_context(Link(server.port, bytes_per_s=700_000))
    (tmp_path / "big").write_bytes(bytes(1_800_000))
    transport = connect(server.address_at(link.port))
    transport.upload({"big": tmp_path / "big"}, f"{tmp_path}/work", 2)
    assert (tmp_path / "work/big").stat().st_size == 1_800_000


def test_a_run_on_a_frozen_link_is_ended_by_the_device(link, address, connect, tmp_path, ends):
    transport = connect(address)
    transport.run("true", 30)
    link.freeze_at_next_answer()
    with pytest.raises(LinkError, match=r"froze.* while running a script"):
        transport.run(f"echo $$ >{tmp_path}/pid; exec sleep 600", 1.5)
    ends(tmp_path / "pid")


def test_a_cut_stream_keeps_whole_lines_and_can_reconnect(link, address, connect, tmp_path, ends):
    transport, lines = connect(address), []
    script = f"echo $$ >{tmp_path}/pid; printf 'whole\\nhal'; exec cat >/dev/null"
    with pytest.raises(LinkError, match="was cut while waiting for results"):
        transport.stream(script, lambda line: (lines.append(line), link.cut()), 30)
    assert lines == [b"whole"]
    ends(tmp_path / "pid")
    with pytest.raises(LinkError, match="was cut while running a script"):
        transport.run("true", 30)
    transport.connect(30)
    assert transport.run("true", 30).status == 0


def test_a_frozen_stream_is_told_from_a_silent_one(link, address, connect):
    transport = connect(address)
    link.freeze()
    with pytest.raises(LinkError, match="froze"):
        transport.stream("echo hello", print, 0.2)


def test_simultaneous_logins_share_no_state(server, stack, connect):
    stack.callback(sys.setswitchinterval, sys.getswitchinterval())
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(8) as pool:
        transports = list(pool.map(connect, [server.address] * 24))
    assert len({each.run("echo $SSH_CLIENT", 30).stdout for each in transports}) == 24


def test_at_most_eight_logins_are_under_way_at_one_server(
    link, address, connect, eventually, monkeypatch
):
    waiting = set()

    class Watched(threading.Condition):
        def wait(self, timeout):
            if link.connections >= 8:
                waiting.add(threading.get_ident())
            return super().wait(timeout)

    monkeypatch.setattr(budget, "_turn_ended", Watched())
    monkeypatch.setattr(budget, "_LEASE_S", math.inf)
    link.freeze()
    with ThreadPoolExecutor(12) as pool:
        attempts = [pool.submit(connect, address, 120) for _ in range(12)]
        eventually(lambda: len(waiting) == 4 or link.connections > 8)
        at_once = link.connections
        # A login that has stalled for its whole lease no longer counts.
        monkeypatch.setattr(budget, "_LEASE_S", 0)
        eventually(lambda: link.connections >= 12)
        link.thaw()
        assert all(attempt.result().run("true", 30).status == 0 for attempt in attempts)
    assert at_once == 8


def test_an_idle_shell_lives_as_long_as_its_link(
    server, link, address, connect, tmp_path, ends, monkeypatch
):
    monkeypatch.setattr(exchange, "LEAST_SILENCE_S", 3)
    monkeypatch.setattr(exchange, "_HEARTBEAT_S", 0.1)
    heard, frozen = connect(server.address), connect(address)
    shell = heard.run("echo $PPID", 3).stdout
    # Were it not for the heartbeats, the older shell would be the first to end.
    frozen.run(f"sleep 0.5; echo $PPID >{tmp_path}/pid", 3)
    link.freeze()
    ends(tmp_path / "pid")
    assert heard.run("echo $PPID", 30).stdout == shell
