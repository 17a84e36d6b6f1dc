"""One device of an inventory, from its own keys and the defaults."""

import ipaddress
import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from orchestrator.schema.base import Model
from orchestrator.schema.build import Libc
from orchestrator.schema.inventory import Device, SshAddress
from orchestrator.workspace.placeholders import UnsetVariableError, expand
from orchestrator.workspace.profiles import load_profile, profile_names
from orchestrator.workspace.words import controller_path, path_of, text_of, words_of
from orchestrator.workspace.yaml.document import is_yaml_path
from orchestrator.workspace.yaml.node import Node, fold
from orchestrator.workspace.yaml.validation import known_entries, validated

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


QEMU_PROFILE = "raspberry-pi-5"

_PASSWORD = re.compile(r"pass(word|wd|phrase|$)")
_SSH_KEYS = set(SshAddress.model_fields)
_DEFAULTS_LEFT_OUT = {
    "ssh": {"vector_bits"},
    "local": _SSH_KEYS | {"vector_bits"},
    "qemu": _SSH_KEYS | {"launcher", "governor", "max_temp_c"},
}
_READERS: dict[str, Callable[[Node], Any]] = {
    "host": parse_address,
    "user": lambda node: check_user(text_of(node), node),
    "port": lambda node: check_port(validated(node, int), node),
    "identity_file": lambda node: str(controller_path(node)),
    "known_hosts": lambda node: str(controller_path(node)),
    "ssh_config": lambda node: str(controller_path(node)),
    "workdir": lambda node: _device_path(node),
    "lock": lambda node: _device_path(node),
    "launcher": words_of,
    "cpu": text_of,
    "governor": lambda node: text_of(node).lower(),
}


class _Settings(Model):
    """What is checked even in a device that is left out."""

    transport: Literal["ssh", "local", "qemu"] = "ssh"
    port: int | None = None
    name: str | None = None
    profile: Node | None = None
    optional: bool = False
    emulated: bool = False
    pin: int | bool = True
    libc: Libc | None = None
    vector_bits: Annotated[int, Field(ge=128, le=2048, multiple_of=128)] | None = None
    max_temp_c: Annotated[float, Field(gt=0, le=150)] | None = None


_KEYS = (*_READERS, *_Settings.model_fields)


def device_keys(node: Node) -> dict[str, Node]:
    if isinstance(node.value, str) and not node.is_null:
        return {"host": node}
    refuse_passwords(node)
    return known_entries(node, _KEYS)


def is_device_key(word: str) -> bool:
    return fold(word) in map(fold, _KEYS) or bool(_PASSWORD.search(fold(word)))


def refuse_passwords(node: Node) -> None:
    for key, child in node.entries.items():
        if _PASSWORD.search(fold(key)):
            raise replace(child, key="password").error(NO_PASSWORDS)


def read_device(name: str, node: Node, defaults: dict[str, Node], wanted: bool) -> Device | str:
    """The device, or why it is left out."""
    own = device_keys(node)
    keys, unset = _expanded(defaults | own)
    transport = _settings(node, keys, ["transport"]).transport
    for key in _DEFAULTS_LEFT_OUT.get(transport, set()) - own.keys():
        keys.pop(key, None)
        unset.pop(key, None)
    settings = _settings(node, keys, _Settings.model_fields)
    profile = _profile(settings.profile) if settings.profile else None
    if missing := next(iter(unset.values()), None):
        if wanted and not settings.optional:
            raise missing.node.error(
                f"{missing.variable} is not set. Set it, or give {name} 'optional: true'."
            )
        return f"{missing.variable} is not set"
    if settings.pin < 0:
        raise keys["pin"].error("cores count from 0. Give a core's number, true or false.")
    if settings.vector_bits and transport != "qemu":
        raise keys["vector_bits"].error("only qemu can choose it. Remove it, or use qemu.")
    given = {key: keys[key] for key in _READERS if key in keys and not keys[key].is_null}
    if transport != "ssh" and (stray := next((key for key in given if key in _SSH_KEYS), None)):
        raise keys[stray].error(f"a {transport} device has no {stray}. Remove it, or use ssh.")
    values = {key: _READERS[key](given[key]) for key in given}
    ssh = {key: values.pop(key) for key in given if key in _SSH_KEYS}
    return Device(
        name=name,
        ssh=_ssh_address(ssh, node, own) if transport == "ssh" else None,
        profile=profile or (QEMU_PROFILE if transport == "qemu" else None),
        **settings.model_dump(exclude={"name", "port", "profile"}),
        **values,
    )


def _settings(device: Node, keys: dict[str, Node], names: Iterable[str]) -> _Settings:
    return validated(replace(device, value={n: keys[n] for n in names if n in keys}), _Settings)


def _expanded(keys: dict[str, Node]) -> tuple[dict[str, Node], dict[str, UnsetVariableError]]:
    expanded, unset = {}, {}
    for key, node in keys.items():
        try:
            expanded[key] = expand(node, shlex.quote if key == "launcher" else str)
        except UnsetVariableError as error:
            unset[key] = error
    return expanded, unset


def _ssh_address(ssh: dict[str, Any], node: Node, own: dict[str, Node]) -> SshAddress:
    if "host" not in ssh:
        raise node.error("'host' is missing. Add it, or 'transport: local' for this machine.")
    in_host = ssh.pop("host").model_dump(exclude_none=True)
    for key, value in in_host.items():
        if key in own and ssh.get(key, value) != value:
            raise own[key].error(f"this is {ssh[key]}, but 'host' says {value}. Keep one of them.")
    return SshAddress(**ssh | in_host)


def _device_path(node: Node) -> str:
    if variable := re.search(r"(?<![^/])\$([A-Za-z_]\w*)(?![^/])", path := path_of(node)):
        raise node.error(
            f"the device's {variable[0]} is not read. Write the path out, from / or from ~/, or "
            f"take this machine's variable with ${{{variable[1]}}}."
        )
    return path


def _profile(node: Node) -> str:
    profile = str(controller_path(node)) if is_yaml_path(text_of(node)) else text_of(node)
    profile = next((name for name in profile_names() if fold(name) == fold(profile)), profile)
    with node.blamed():
        load_profile(profile)
    return profile
