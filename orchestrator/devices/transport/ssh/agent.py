"""An ssh-agent client. paramiko's knows only $SSH_AUTH_SOCK, and waits for ever."""

import socket
from contextlib import suppress

from paramiko import Message

from orchestrator.devices.transport.ssh.budget import Budget

_LIST, _LISTED, _SIGN, _SIGNED = b"\x0b", b"\x0c", b"\x0d", b"\x0e"
_RSA_FLAGS = {"rsa-sha2-256": 2, "rsa-sha2-512": 4}
_LIST_S = 3.0


class Agent:
    """Raises OSError when the agent is gone, is silent or declines."""

    def __init__(self, path: str, budget: Budget) -> None:
        self._path = path
        self._budget = budget

    def public_keys(self) -> list[bytes]:
        # A forwarded agent whose session is gone never answers; key files may still do.
        budget = self._budget.part(min(_LIST_S, self._budget.left_s / 2))
        answer = self._ask(_LIST, _LISTED, budget)
        keys = []
        for _ in range(min(answer.get_int(), 1024)):
            keys.append(answer.get_binary())
            answer.get_binary()
        return keys

    def sign(self, key: bytes, data: bytes, algorithm: str) -> bytes:
        request = Message()
        request.add_string(key).add_string(data).add_int(_RSA_FLAGS.get(algorithm, 0))
        return self._ask(_SIGN + request.asbytes(), _SIGNED, self._budget).get_binary()

    def _ask(self, request: bytes, expected: bytes, budget: Budget) -> Message:
        with socket.socket(socket.AF_UNIX) as sock:
            sock.settimeout(_LIST_S)
            sock.connect(self._path)
            sock.sendall(len(request).to_bytes(4) + request)
            answer = b""
            for wait_s in budget.ticks():
                sock.settimeout(wait_s)
                with suppress(TimeoutError):
                    if not (data := sock.recv(65536)):
                        break
                    answer += data
                if len(answer) >= 4 + int.from_bytes(answer[:4]):
                    if answer[4:5] == expected:
                        return Message(answer[5:])
                    break
        raise ConnectionError
