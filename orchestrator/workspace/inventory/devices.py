"""One device of an inventory, from its own keys and the defaults."""

import re
import shlex
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, cast, get_args

from pydantic import Field

from orchestrator.schema.base import Model
from orchestrator.schema.build import Libc
from orchestrator.schema.errors import InputError
from orchestrator.schema.inventory import Cluster, Device, SshAddress, Transport
from orchestrator.workspace.inventory.addresses import (
    NO_PASSWORDS,
    check_port,
    check_user,
    parse_address,
)
from orchestrator.workspace.placeholders import UnsetVariableError, expand
from orchestrator.workspace.profiles import load_profile, profile_names
from orchestrator.workspace.words import controller_path, path_of, text_of, words_of, written_path
from orchestrator.workspace.yaml.document import is_yaml_path
from orchestrator.workspace.yaml.node import Node, fold
from orchestrator.workspace.yaml.validation import known_entries, validated

QEMU_PROFILE = "raspberry-pi-5"

_PASSWORD = re.compile(r"pass(word|wd|phrase|$)")
_SSH_KEYS = SshAddress.model_fields.keys() - {"jump_host"}
_ONLY_FOR: dict[str, Transport] = {
    "command": "command", "slurm_args": "slurm", "serial": "adb", "labgrid": "ssh",
}  # fmt: skip
"""A device that has one of these keys need not name its transport."""
_OWNERS = {**dict.fromkeys(_SSH_KEYS, "ssh"), **_ONLY_FOR}
_WORD_LISTS = ("launcher", "command", "slurm_args")
_ANDROID: dict[str, Any] = {
    "workdir": "/data/local/tmp/orch",
    "lock": "/data/local/tmp/orch.lock",
    "libc": "musl",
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
    "command": lambda node: _command(node),
    "slurm_args": words_of,
    "serial": text_of,
    "labgrid": lambda node: _place_tags(node),
    "pin": lambda node: _pin(node),
    "meter": lambda node: _meter(node),
}


class _Settings(Model):
    """What is checked even in a device that is left out."""

    transport: Transport = "ssh"
    port: int | None = None
    name: str | None = None
    profile: Node | None = None
    optional: bool = False
    emulated: bool = False
    libc: Libc | None = None
    vector_bits: Annotated[int, Field(ge=128, le=2048, multiple_of=128)] | None = None
    max_temp_c: Annotated[float, Field(gt=0, le=150)] | None = None
    max_wait_s: Annotated[float, Field(gt=0)] | None = None


_KEYS = (*_READERS, *_Settings.model_fields, "pool")
_ALSO_NAMES = {*_ONLY_FOR, "meter", "pool"}
"""Inventories from before these keys may give them to devices as names."""


def device_keys(node: Node) -> dict[str, Node]:
    if isinstance(node.value, str) and not node.is_null:
        return {"host": node}
    refuse_passwords(node)
    return known_entries(node, _KEYS)


def is_device_key(word: str) -> bool:
    return fold(word) in map(fold, {*_KEYS} - _ALSO_NAMES) or bool(_PASSWORD.search(fold(word)))


def refuse_passwords(node: Node) -> None:
    for key, child in node.entries.items():
        if _PASSWORD.search(fold(key)):
            raise replace(child, key="password").error(NO_PASSWORDS)


def with_transport(own: dict[str, Node]) -> dict[str, Node]:
    for key, transport in _ONLY_FOR.items():
        if key in own and not own[key].is_null:
            return {"transport": replace(own[key], value=transport, key="transport")} | own
    return own


def read_device(name: str, node: Node, defaults: dict[str, Node], wanted: bool) -> Device | str:
    """The device, or why it is left out."""
    own = with_transport(device_keys(node))
    keys, unset = _expanded(defaults | own)
    transport = _settings(node, keys, ["transport"]).transport
    for key in _of_no_use(transport, own) - own.keys():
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
    given = {key: keys[key] for key in _READERS if key in keys and not keys[key].is_null}
    _check_fit(transport, settings, node, keys, given)
    values = {key: _READERS[key](given[key]) for key in given}
    ssh = {key: values.pop(key) for key in given if key in _SSH_KEYS}
    if "labgrid" in given:
        ssh["host"] = SshAddress(host="labgrid")
    chosen = settings.model_dump(exclude={"name", "port", "profile"}, exclude_none=True)
    return Device(
        name=name,
        ssh=_ssh_address(ssh, node, own) if transport == "ssh" else None,
        profile=profile or (QEMU_PROFILE if transport == "qemu" else None),
        **(_ANDROID if transport == "adb" else {}) | chosen | values,
    )


def _of_no_use(transport: Transport, own: dict[str, Node]) -> set[str]:
    """Among the defaults."""
    others = {key for key, owner in _OWNERS.items() if owner != transport}
    if "labgrid" in own and not own["labgrid"].is_null:
        others |= {"host", "user", "port"}
    elif "host" in own:
        others |= {"labgrid"}
    if transport == "qemu":
        return others | {"launcher", "governor", "max_temp_c", "meter"}
    return others | {"vector_bits", *(_ANDROID if transport == "adb" else ())}


def _check_fit(
    transport: Transport,
    settings: _Settings,
    node: Node,
    keys: dict[str, Node],
    given: dict[str, Node],
) -> None:
    if settings.vector_bits and transport != "qemu":
        raise keys["vector_bits"].error("only qemu can choose it. Remove it, or use qemu.")
    for key in given:
        if (owner := _OWNERS.get(key, transport)) != transport:
            kind = f"{'an' if transport in ('ssh', 'adb') else 'a'} {transport} device"
            raise keys[key].error(f"{kind} has no {key}. Remove it, or use {owner}.")
    if "labgrid" in given and "host" in given:
        raise keys["host"].error("labgrid gives the address. Remove 'host' or 'labgrid'.")
    if transport == "command" and "command" not in given:
        raise node.error("'command' is missing. Add one such as [docker, exec, -i, bench, sh].")


def _command(node: Node) -> tuple[str, ...]:
    program, *words = words_of(node) or ("",)
    if not program:
        raise node.mismatch("a command that gives a shell, such as [docker, exec, -i, bench, sh]")
    return str(written_path(replace(node, value=program))) if "/" in program else program, *words


def _place_tags(node: Node) -> dict[str, str]:
    keys = (
        {"place": node} if isinstance(node.value, str) else known_entries(node, ("place", "tags"))
    )
    tags = keys.get("tags")
    if tags and not (tags.entries or tags.is_null):
        raise tags.mismatch("'tag: value' pairs, such as {board: pi5}")
    wanted = dict(tags.entries if tags else {})
    if "place" in keys:
        wanted["name"] = keys["place"]
    if not wanted:
        raise node.error("it names no place. Write {place: NAME} or {tags: {board: pi5}}.")
    return {tag: text_of(value) for tag, value in wanted.items()}


def _pin(node: Node) -> bool | int | Cluster:
    word = fold(node.value) if isinstance(node.value, str) else ""
    if word == "big" or word in get_args(Cluster):
        return word == "big" or cast(Cluster, word)
    try:
        core: int = validated(node, cast(type[int], int | bool))
    except InputError:
        raise node.mismatch("true, false, big, middle, little or a core's number") from None
    if core < 0:
        raise node.error("cores count from 0. Give a core's number, true or false.")
    return core


def _meter(node: Node) -> bool | str:
    with suppress(InputError):
        return validated(node, bool)
    return text_of(node)


def _settings(device: Node, keys: dict[str, Node], names: Iterable[str]) -> _Settings:
    return validated(replace(device, value={n: keys[n] for n in names if n in keys}), _Settings)


def _expanded(keys: dict[str, Node]) -> tuple[dict[str, Node], dict[str, UnsetVariableError]]:
    expanded, unset = {}, {}
    for key, node in keys.items():
        try:
            expanded[key] = expand(node, shlex.quote if key in _WORD_LISTS else str)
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
