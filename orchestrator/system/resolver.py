"""Looking up a host's name in a way that leaves this process able to start others.

On macOS, `getaddrinfo` starts Network.framework, whose fork handler can crash any child that is
forked later. `subprocess` forks there, so the look-up gets a process of its own: this file, run
as a program with HOST PORT FAMILY.
"""

import json
import socket
import subprocess
import sys
from typing import NamedTuple

IS_UNSAFE_HERE = sys.platform == "darwin"


class Address(NamedTuple):
    family: int
    place: tuple[object, ...]
    """As `connect` and `bind` take it."""


def look_up(host: str, port: int, family: int, timeout_s: float) -> list[Address]:
    """Returns a host's addresses for TCP. It raises what `socket.getaddrinfo` would.

    A process that was started for it ends within `timeout_s`.
    """
    if not IS_UNSAFE_HERE:
        return _addresses(host, port, family)
    name = host.encode("idna").decode()
    command = [sys.executable, "-I", "-S", __file__, name, str(port), str(int(family))]
    try:
        printed = subprocess.check_output(
            command, stdin=subprocess.DEVNULL, timeout=timeout_s, start_new_session=True
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError from None
    except subprocess.CalledProcessError as error:
        raise socket.gaierror(socket.EAI_AGAIN, str(error)) from None
    answer = json.loads(printed)
    if "error" in answer:
        raise socket.gaierror(*answer["error"])
    return [Address(family, tuple(place)) for family, place in answer["addresses"]]


def _addresses(host: str, port: int, family: int) -> list[Address]:
    found = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)
    return [Address(family, place) for family, *_, place in found]


def main() -> None:
    host, port, family = sys.argv[1:]
    try:
        json.dump({"addresses": _addresses(host, int(port), int(family))}, sys.stdout)
    except OSError as error:
        json.dump({"error": [error.errno, error.strerror]}, sys.stdout)


if __name__ == "__main__":
    main()
