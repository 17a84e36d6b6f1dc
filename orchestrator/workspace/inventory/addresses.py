"""An SSH address, as users write it."""

import ipaddress
import re

from orchestrator.schema.inventory import SshAddress
from orchestrator.workspace.words import text_of
from orchestrator.workspace.yaml.node import Node

NO_PASSWORDS = (
    "passwords are not supported, so that none is stored or logged. Remove it, and log in "
    "with a key: ssh-copy-id, then identity_file or an ssh agent."
)

# A ProxyCommand hands both to a shell, so neither may hold anything that a shell would act on.
_HOST = re.compile(r"\w[\w.+-]*")
_USER = re.compile(r"\w[\w.@+-]*(\\[\w.@+-]+)?")


def parse_address(node: Node) -> SshAddress:
    """No error repeats the text, which may have come from a secret variable."""
    user, at, place = text_of(node).removeprefix("ssh://").removesuffix("/").rpartition("@")
    if ":" in user:
        raise node.error(NO_PASSWORDS)
    if _is_ipv6(place):
        host, port = place, None
    else:
        match = re.fullmatch(r"(?:\[(.+)\]|([^:]+))(?::([0-9]{1,9}))?", place)
        host, port = (match[1] or match[2], match[3]) if match else ("", None)
    if not (_HOST.fullmatch(host) or _is_ipv6(host)):
        raise node.error(
            "this is not an ssh alias, name or address. Write it like pi5, bench@pi5:2222 "
            "or [::1]:2222."
        )
    number = check_port(int(port), node) if port else None
    return SshAddress(host=host, user=check_user(user, node) if at else None, port=number)


def check_user(user: str, at: Node) -> str:
    if not _USER.fullmatch(user):
        raise at.error("this is not a user name. Use letters, digits and . _ - only, no - first.")
    return user


def check_port(port: int, at: Node) -> int:
    if not 0 < port < 65536:
        raise at.error(f"there is no port {port}. Give one from 1 to 65535.")
    return port


def _is_ipv6(text: str) -> bool:
    try:
        zone = ipaddress.IPv6Address(text).scope_id
    except ValueError:
        return False
    return zone is None or bool(_HOST.fullmatch(zone))
