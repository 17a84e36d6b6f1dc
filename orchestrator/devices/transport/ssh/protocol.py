"""The few SSH messages that paramiko's public interface cannot send without waiting.

This is the only module that touches paramiko's private names.
"""

import logging
import queue
import signal
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import paramiko
from paramiko import Channel, Message, common

# Without a handler, the logging module prints paramiko's tracebacks on stderr.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False

LINK_ERRORS = (OSError, EOFError, paramiko.SSHException)
_LOGIN_REPLIES = (
    common.MSG_USERAUTH_SUCCESS,
    common.MSG_USERAUTH_FAILURE,
    common.MSG_USERAUTH_PK_OK,
)


def encode(kind: int, *fields: str | bytes | bool | int) -> bytes:
    message = Message()
    message.add_byte(bytes([kind]))
    for value in fields:
        if isinstance(value, bool):
            message.add_boolean(value)
        elif isinstance(value, int):
            message.add_int(value)
        else:
            message.add_string(value)
    return message.asbytes()


class Peer(paramiko.Transport):
    def __init__(
        self, sock: Any, *, order: Callable[[Sequence[str]], tuple[str, ...]], **options: Any
    ) -> None:
        self._order = order
        super().__init__(sock, **options)
        # paramiko checks a separate MAC in Python, byte by byte; GCM needs none.
        security = self.get_security_options()
        security.ciphers = tuple(sorted(security.ciphers, key=lambda name: "gcm" not in name))
        self.farewell = ""
        """The reason the server gave for hanging up."""
        # The wire keeps the deadline; these would only race with it.
        self.banner_timeout = self.handshake_timeout = 3600
        handlers = vars(paramiko.Transport)["_channel_handler_table"]
        self._channel_handler_table = {**handlers, common.MSG_CHANNEL_REQUEST: _on_request}

    @property
    def preferred_keys(self) -> tuple[str, ...]:
        return self._order(super().preferred_keys)

    def post(self, payload: bytes) -> None:
        """Send a message without waiting for its answer."""
        self._send_user_message(Message(payload))  # type: ignore[attr-defined]

    def start_command(self, channel: Channel, command: str) -> None:
        """Input may follow at once. If the server declines, the channel closes."""
        self.post(encode(common.MSG_CHANNEL_REQUEST, channel.remote_chanid, "exec", True, command))

    def ping(self) -> None:
        self.post(encode(common.MSG_GLOBAL_REQUEST, "keepalive@openssh.com", True))

    def listen_for_login(self) -> "LoginReplies":
        replies = LoginReplies()
        self.auth_handler = replies  # type: ignore[assignment]
        return replies

    def _parse_disconnect(self, message: Message) -> None:
        message.get_int()
        self.farewell = message.get_binary().decode(errors="replace")


class LoginReplies:
    """Stands in for paramiko's handler, which signs before it knows that a key is wanted."""

    def __init__(self) -> None:
        self.queue: queue.SimpleQueue[tuple[int, Message] | None] = queue.SimpleQueue()
        self._authenticated = False
        self._handler_table: dict[int, Callable[[Message], None]] = {
            kind: partial(self._receive, kind) for kind in _LOGIN_REPLIES
        }
        for kind in (common.MSG_SERVICE_ACCEPT, common.MSG_USERAUTH_BANNER):
            self._handler_table[kind] = lambda _: None

    def is_authenticated(self) -> bool:
        return self._authenticated

    def abort(self) -> None:
        self.queue.put(None)

    def _receive(self, kind: int, message: Message) -> None:
        self._authenticated |= kind == common.MSG_USERAUTH_SUCCESS
        self.queue.put((kind, message))


def _on_request(channel: Channel, message: Message) -> None:
    """paramiko gives a death by signal the same status as a lost link."""
    request = Message(message.get_remainder())
    if request.get_text() == "exit-signal":
        request.get_boolean()
        channel.exit_status = 128 + getattr(signal, f"SIG{request.get_text()}", 127)
    else:
        channel._handle_request(message)  # type: ignore[attr-defined]
