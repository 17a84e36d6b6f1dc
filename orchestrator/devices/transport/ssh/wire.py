"""The socket under paramiko. It keeps the deadline, as paramiko does not on a frozen link."""

import math
import socket
import time
from contextlib import suppress

_QUICKACK: int | None = getattr(socket, "TCP_QUICKACK", None)


class Wire:
    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self._closed = False  # paramiko reads this.
        self.deadline = math.inf
        """A call that is still blocked at this time cuts the link."""
        self.expired = False
        self.heard_at = -math.inf
        self.quick_acks = sock.family != socket.AF_UNIX
        """Until a session starts, sshd holds each small packet until the last is acknowledged."""

    def settimeout(self, timeout_s: float) -> None:
        self._socket.settimeout(timeout_s)

    def send(self, data: bytes) -> int:
        try:
            return self._socket.send(data)
        except TimeoutError:
            self._cut_if_overdue()
            raise

    def recv(self, size: int) -> bytes:
        try:
            data = self._socket.recv(size)
        except TimeoutError:
            self._cut_if_overdue()
            raise
        if data:
            self.heard_at = time.monotonic()
            if self.quick_acks and _QUICKACK:
                self._socket.setsockopt(socket.IPPROTO_TCP, _QUICKACK, 1)
        return data

    def cut(self) -> None:
        """Unlike `close`, this wakes the threads that wait on the socket."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._closed = True
        self.cut()
        self._socket.close()

    def _cut_if_overdue(self) -> None:
        if time.monotonic() > self.deadline:
            self.expired = True
            self.cut()
