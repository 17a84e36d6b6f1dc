"""One device of an inventory, from its own keys and the defaults."""

import re
import shlex
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from orchestrator.schema.base import Model
from orchestrator.schema.build import Libc
from orchestrator.schema.errors import InputError
from orchestrator.schema.inventory import Device, SshAddress
from orchestrator.workspace.environment import UnsetVariableError, controller_path, expand
from orchestrator.workspace.inventory.address import (
    NO_PASSWORDS,
    check_port,
    check_user,
    parse_address,
)
from orchestrator.workspace.profiles import load_profile, profile_names
from orchestrator.workspace.words import text_of, words_of
from orchestrator.workspace.yaml.conform import known_entries, to_model
from orchestrator.workspace.yaml.node import Node, fold

QEMU_PROFILE = "raspberry-pi-5"

_PASSWORD = re.compile(r"pass(word|wd|phrase|$)")
_SSH_KEYS = {"host", "user", "port", "identity_file", "known_hosts", "ssh_config"}
_DEFAULTS_LEFT_OUT = {
    "ssh": set(),
    "local": _SSH_KEYS,
    "qemu": _SSH_KEYS | {"launcher", "governor", "max_temp_c"},
}


class _Transport(Model):
    transport: Literal["ssh", "local", "qemu"] = "ssh"


class _Entry(_Transport):
    name: str | None = None
    host: Node | None = None
    user: Node | None = None
    port: int | None = None
    identity_file: Node | None = None
    known_hosts: Node | None = None
    ssh_config: Node | None = None
    profile: Node | None = None
    optional: bool = False
    workdir: Node | None = None
    lock: Node | None = None
    launcher: Node | None = None
    cpu: Node | None = None
    pin: bool | int = True
    libc: Libc | None = None
    max_temp_c: Annotated[float, Field(gt=0, le=150)] | None = None
    governor: Node | None = None


def device_keys(node: Node | None) -> dict[str, Node]:
    if node is None:
        return {}
    if isinstance(node.value, str) and not node.is_null:
        return {"host": node}
    refuse_passwords(node)
    return known_entries(node, _Entry.model_fields)


def is_device_key(word: str) -> bool:
    return fold(word) in map(fold, _Entry.model_fields) or bool(_PASSWORD.search(fold(word)))


def refuse_passwords(node: Node) -> None:
    for key, child in node.value.items() if isinstance(node.value, dict) else ():
        if _PASSWORD.search(fold(key)):
            raise replace(child, key="password").error(NO_PASSWORDS)


def read_device(name: str, node: Node, defaults: dict[str, Node], wanted: bool) -> Device | str:
    """The device, or why it is left out. What can be checked is checked in either case."""
    own = device_keys(node)
    keys, unset = _expanded(defaults | own)
    chosen = {key: keys[key] for key in keys if key == "transport"}
    transport = to_model(replace(node, value=chosen), _Transport).transport
    for key in _DEFAULTS_LEFT_OUT[transport] - own.keys():
        keys.pop(key, None)
        unset.pop(key, None)
    entry = to_model(replace(node, value=keys), _Entry)
    profile = _profile(entry.profile) if entry.profile else None
    if missing := next(iter(unset.values()), None):
        if wanted and not entry.optional:
            raise missing.node.error(
                f"{missing.variable} is not set. Set it, or give {name} 'optional: true'."
            )
        return f"{missing.variable} is not set"
    if entry.pin < 0:
        raise keys["pin"].error("cores count from 0. Give a core's number, true or false.")
    if transport != "ssh" and (
        stray := [k for k in keys if k in _SSH_KEYS and not keys[k].is_null]
    ):
        raise keys[stray[0]].error(
            f"a {transport} device has no {stray[0]}. Remove it, or use ssh."
        )
    return Device(
        name=name,
        transport=transport,
        ssh=_ssh_address(entry, node, own) if transport == "ssh" else None,
        profile=profile or (QEMU_PROFILE if transport == "qemu" else None),
        optional=entry.optional,
        workdir=text_of(entry.workdir) if entry.workdir else None,
        lock=text_of(entry.lock) if entry.lock else None,
        launcher=words_of(entry.launcher),
        cpu=text_of(entry.cpu) if entry.cpu else None,
        pin=entry.pin,
        libc=entry.libc,
        max_temp_c=entry.max_temp_c,
        governor=text_of(entry.governor).lower() if entry.governor else None,
    )


def _expanded(keys: dict[str, Node]) -> tuple[dict[str, Node], dict[str, UnsetVariableError]]:
    expanded, unset = {}, {}
    for key, node in keys.items():
        try:
            expanded[key] = expand(node, shlex.quote if key == "launcher" else str)
        except UnsetVariableError as error:
            unset[key] = error
    return expanded, unset


def _ssh_address(entry: _Entry, node: Node, own: dict[str, Node]) -> SshAddress:
    if entry.host is None:
        raise node.error("'host' is missing. Add it, or 'transport: local' for this machine.")
    address = parse_address(entry.host)
    user = check_user(text_of(entry.user), entry.user) if entry.user else None
    port = None if entry.port is None else check_port(entry.port, own.get("port", node))
    for key, in_host, given in (("user", address.user, user), ("port", address.port, port)):
        if key in own and in_host and given and in_host != given:
            raise own[key].error(f"this is {given}, but 'host' says {in_host}. Keep one of them.")
    return SshAddress(
        host=address.host,
        user=address.user or user,
        port=address.port or port,
        identity_file=_path(entry.identity_file),
        known_hosts=_path(entry.known_hosts),
        ssh_config=_path(entry.ssh_config),
    )


def _path(node: Node | None) -> str | None:
    return str(controller_path(node)) if node else None


def _profile(node: Node) -> str:
    profile = text_of(node)
    if "/" in profile or profile.endswith((".yaml", ".yml")):
        profile = str(controller_path(node))
    profile = next((name for name in profile_names() if fold(name) == fold(profile)), profile)
    try:
        load_profile(profile)
    except InputError as error:
        raise node.error(str(error)) from None
    return profile
