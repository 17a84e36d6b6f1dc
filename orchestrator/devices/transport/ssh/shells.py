"""Shells on SSH channels, started ahead of need so that a request costs one round trip."""

import queue
import threading
import time
from contextlib import suppress

from paramiko import Channel

from orchestrator.devices.transport.exchange import ConnectionLostError, OverdueError
from orchestrator.devices.transport.framing import BOOTSTRAP
from orchestrator.devices.transport.ssh.protocol import LINK_ERRORS, Peer
from orchestrator.schema.errors import DeviceError

_READ_BYTES = 256 << 10
_MAX_REFUSALS = 8


class _Doorbell(threading.Event):
    """Shared by a channel's two buffers, so that emptying one must not silence the other."""

    def clear(self) -> None:
        pass

    def wait_and_reset(self, wait_s: float) -> None:
        self.wait(wait_s)
        super().clear()


class ChannelShell:
    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._channel: Channel = peer.open_session()
        self._channel.settimeout(0.05)
        self._sent_bytes = 0
        self._doorbell = _Doorbell()
        self._channel.in_buffer.set_event(self._doorbell)
        self._channel.in_stderr_buffer.set_event(self._doorbell)
        peer.start_command(self._channel, f"exec /bin/sh -c '{BOOTSTRAP}'")

    @property
    def ended(self) -> bool:
        return self._channel.closed

    def send(self, data: memoryview) -> int:
        try:
            count = self._channel.send(bytes(data[: self._channel.out_max_packet_size]))
        except TimeoutError:
            return 0
        except LINK_ERRORS:
            return len(data)  # `receive` and `exit_status` say why.
        self._sent_bytes += count
        return count

    def end_input(self) -> None:
        with suppress(*LINK_ERRORS):
            self._channel.shutdown_write()

    def delivered_bytes(self) -> int:
        # The server widens the window as the shell reads, long after the last byte was sent.
        return self._sent_bytes + self._channel.out_window_size

    def receive(self, wait_s: float) -> tuple[bytes, bytes] | None:
        channel = self._channel
        if not (channel.recv_ready() or channel.recv_stderr_ready() or self.ended):
            # The close that follows an end of file may ring no bell.
            self._doorbell.wait_and_reset(min(wait_s, 0.01) if channel.eof_received else wait_s)
        ended = self.ended
        try:
            stdout = channel.recv(_READ_BYTES) if channel.recv_ready() else b""
            stderr = channel.recv_stderr(_READ_BYTES) if channel.recv_stderr_ready() else b""
        except LINK_ERRORS:
            raise ConnectionLostError from None
        return None if ended and not stdout and not stderr else (stdout, stderr)

    def exit_status(self) -> int:
        if self._channel.exit_status >= 0:
            return self._channel.exit_status
        # paramiko closes the channels of a lost link just before it admits to the loss.
        self._peer.join(0.5)
        if not self._peer.is_active():
            raise ConnectionLostError
        return 255

    def close(self) -> None:
        with suppress(*LINK_ERRORS):
            self._channel.close()


class ShellPool:
    def __init__(self, peer: Peer, spares: int) -> None:
        self._peer = peer
        self._ready: queue.SimpleQueue[ChannelShell | None] = queue.SimpleQueue()
        self._ordered = 0
        for _ in range(spares):
            self._order()

    def take(self, deadline: float) -> ChannelShell:
        refusals = 0
        while True:
            fresh = not self._ordered
            if fresh:
                self._order()
            try:
                shell = self._ready.get(timeout=max(0, deadline - time.monotonic()))
            except queue.Empty:
                raise OverdueError from None
            self._ordered -= 1
            if not self._peer.is_active():
                raise ConnectionLostError
            # A spare may have timed out. A new shell that has ended has a reason to show.
            if shell and (fresh or not shell.ended):
                return shell
            if fresh:
                # Under `MaxSessions 1` the last session may not be quite gone.
                refusals += 1
                if refusals == _MAX_REFUSALS:
                    raise DeviceError("The server refuses a session. Check its `MaxSessions`.")
                time.sleep(0.02 * refusals)

    def _order(self) -> None:
        self._ordered += 1
        threading.Thread(target=self._start, daemon=True).start()

    def _start(self) -> None:
        try:
            self._ready.put(ChannelShell(self._peer))
        except LINK_ERRORS:
            self._ready.put(None)
