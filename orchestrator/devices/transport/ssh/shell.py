"""A shell on an SSH channel."""

import signal
import threading
import time
from contextlib import suppress

import paramiko
from paramiko.packet import Packetizer

from orchestrator.devices.transport.exchange import ConnectionLostError
from orchestrator.devices.transport.framing import BOOTSTRAP
from orchestrator.schema.errors import DeviceError

LINK_ERRORS = (OSError, EOFError, paramiko.SSHException)
_READ_BYTES = 256 << 10


class SignalsAsStatuses(Packetizer):
    """paramiko passes over the server's report of a death by signal."""

    def read_message(self) -> tuple[int, paramiko.Message]:
        kind, message = super().read_message()
        if kind == paramiko.common.MSG_CHANNEL_REQUEST:
            request = paramiko.Message(message.get_remainder())
            channel, name, _wants_reply = request.get_int(), request.get_text(), request.get_byte()
            if name == "exit-signal":
                status = 128 + getattr(signal, f"SIG{request.get_text()}", 127)
                message = paramiko.Message()
                message.add(channel, "exit-status", False, status)
                message.rewind()
        return kind, message


class _SharedEvent(threading.Event):
    """Shared by a channel's two buffers, so that emptying one must not silence the other."""

    def clear(self) -> None:
        pass

    def wait_and_reset(self, wait_s: float) -> None:
        self.wait(wait_s)
        super().clear()


class ChannelShell:
    def __init__(self, peer: paramiko.Transport) -> None:
        self._peer = peer
        self._channel = _start(peer)
        self._channel.settimeout(0.05)
        self._sent_bytes = 0
        # Waiting on `Channel.fileno` would cost each device two more open files.
        self._has_output = _SharedEvent()
        self._channel.in_buffer.set_event(self._has_output)
        self._channel.in_stderr_buffer.set_event(self._has_output)

    def send(self, data: memoryview) -> int:
        try:
            count = self._channel.send(bytes(data[: self._channel.out_max_packet_size]))
        except TimeoutError:
            return 0
        except LINK_ERRORS:
            return len(data)  # `receive` and `exit_status` say why.
        self._sent_bytes += count
        return count

    def delivered_bytes(self) -> int:
        # The server widens the window as the shell reads, long after the last byte was sent.
        return self._sent_bytes + self._channel.out_window_size

    def receive(self, wait_s: float) -> tuple[bytes, bytes] | None:
        channel = self._channel
        if not (channel.recv_ready() or channel.recv_stderr_ready() or channel.closed):
            # The close that follows an end of file may not set the event.
            self._has_output.wait_and_reset(min(wait_s, 0.01) if channel.eof_received else wait_s)
        ended = channel.closed
        try:
            stdout = channel.recv(_READ_BYTES) if channel.recv_ready() else b""
            stderr = channel.recv_stderr(_READ_BYTES) if channel.recv_stderr_ready() else b""
        except LINK_ERRORS:
            raise ConnectionLostError from None
        return None if ended and not stdout and not stderr else (stdout, stderr)

    def exit_status(self) -> int:
        if (status := self._channel.recv_exit_status()) >= 0:
            return status
        # paramiko closes the channels of a lost link just before it admits to the loss.
        self._peer.join(0.5)
        if not self._peer.is_active():
            raise ConnectionLostError
        return 255

    def close(self) -> None:
        with suppress(*LINK_ERRORS):
            self._channel.close()


def _start(peer: paramiko.Transport) -> paramiko.Channel:
    # The last session may not be quite gone. It still counts against `MaxSessions`, and as it
    # ends, dropbear closes any channel that has no command yet.
    for refusals in range(8):
        time.sleep(0.02 * refusals)
        with suppress(*LINK_ERRORS):
            channel = peer.open_session()
            channel.exec_command(f"exec /bin/sh -c '{BOOTSTRAP}'")
            return channel
        if not peer.is_active():
            raise ConnectionLostError
    raise DeviceError(
        "The server refuses a session. Check its `MaxSessions`, and that it lets commands run."
    )
