"""A pool of an inventory: its members, each with the pool's keys beneath its own."""

from collections import Counter
from dataclasses import replace

from orchestrator.schema.inventory import Device, board_label
from orchestrator.workspace.inventory.devices import (
    device_keys,
    is_device_key,
    read_device,
    with_transport,
)
from orchestrator.workspace.placeholders import variables_in
from orchestrator.workspace.words import MAX_NAME_LENGTH, check_name, text_of
from orchestrator.workspace.yaml.node import Node, quote


def members_in(node: Node) -> list[tuple[str | None, Node]]:
    """With the names that they are given. Empty for a device that is not a pool."""
    if (pool := device_keys(node).get("pool")) is None:
        return []
    if isinstance(pool.value, dict) and not any(map(is_device_key, pool.value)):
        members: list[tuple[str | None, Node]] = [*pool.value.items()]
    else:
        members = [(_given_name(item), item) for item in pool.items]
    if not members:
        raise pool.error("it has no members. List them, as in [{host: pi-a}, {host: pi-b}].")
    return members


def read_pool(
    name: str, node: Node, defaults: dict[str, Node], wanted: bool
) -> tuple[Device | str, dict[str, str]]:
    """The pool or why it is left out, and the same of members that are."""
    own = with_transport(device_keys(node))
    if "host" in own:
        raise own["host"].error("a pool has no host of its own. List it among the members.")
    shared = defaults | {key: value for key, value in own.items() if key not in ("pool", "name")}
    members, boards = members_in(node), []
    for _, member in members:
        if nested := device_keys(member).get("pool"):
            raise nested.error("a member cannot be a pool. List its boards in the outer one.")
        boards.append(read_device(name, member, shared, wanted))
    named = dict(zip(_names(members, boards), boards, strict=True))
    pool = [b.model_copy(update={"member": m}) for m, b in named.items() if isinstance(b, Device)]
    skipped = {board_label(name, m): why for m, why in named.items() if isinstance(why, str)}
    if not pool:
        return next(iter(skipped.values())), {}
    optional = all(board.optional for board in pool)
    return Device(name=name, transport=pool[0].transport, optional=optional, pool=(*pool,)), skipped


def _given_name(member: Node) -> str | None:
    keys = device_keys(member)
    return text_of(keys["name"]) if "name" in keys else None


def _names(members: list[tuple[str | None, Node]], boards: list[Device | str]) -> list[str]:
    """One that is given, else its address if no other has that, else its place in the list."""
    addresses = [_address(node, board) for (_, node), board in zip(members, boards, strict=True)]
    counts, names = Counter(addresses), dict[str, None]()
    for number, ((given, node), address) in enumerate(zip(members, addresses, strict=True), 1):
        name = given or (address if counts[address] == 1 else None) or str(number)
        if name in names:
            raise replace(node, key="pool").error(f"{quote(name)} names two members. Rename one.")
        names[check_name(name, node)] = None
    return [*names]


def _address(node: Node, board: Device | str) -> str | None:
    """What came from a variable may be secret."""
    if isinstance(board, str) or variables_in(node):
        return None
    if board.labgrid:
        return board.labgrid.get("name")
    host = board.ssh and board.ssh.host + (f":{board.ssh.port}" if board.ssh.port else "")
    return (host or board.serial or "")[:MAX_NAME_LENGTH]
