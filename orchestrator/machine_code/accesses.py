"""The loads and stores in a loop: how many bytes each moves, and what is in them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from orchestrator.machine_code.instructions import Instruction, registers
from orchestrator.machine_code.machine import SVE_BYTES, is_on_stack, sve_widening
from orchestrator.machine_code.values import Value

_ARM_BYTES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8, "x": 8, "q": 16, "z": SVE_BYTES}
_X86_BYTES = {"b": 1, "w": 2, "d": 4, "l": 4, "q": 8}
_X86_FLOATS = {"h": 2, "s": 4, "d": 8}
_X86_VECTORS = {"x": 16, "y": 32, "z": 64}
# These pass lanes on as they are, whatever size they name.
_ARM_LANE_AGNOSTIC = re.compile(r"f?mov|and|orr|orn|eor|bic|bi[ft]|bsl|mvn|not|ext|csel|ld.*|st.*")
_X86_LANE_AGNOSTIC = re.compile(
    r"v?(c?mov(?![sz][bwl].$)|p?(and|x?or|blend)|pternlog|extract|insert[fi]).*"
)
_X86_SHUFFLES = re.compile(r"v?p?(shuf|perm|unpck|align|s[lr]ldq|compress|expand|insr|extr).*")


@dataclass
class Access:
    instruction: Instruction
    address: Value
    size_bytes: int | None
    element_bytes: int | None = None
    """An element's size to the instructions that use or make the data. None if they only copy."""
    is_shuffled: bool = False
    """Whether its lanes are rearranged, so that some of what was loaded may be thrown away."""

    @property
    def is_store(self) -> bool:
        return self.instruction.is_store


def accesses(code: Sequence[Instruction], addresses: Mapping[Instruction, Value]) -> list[Access]:
    """Returns the loads and stores of `code`, which is in the order in which it runs.

    Values are followed through spills to the stack, and those are among the result.
    """
    read = {name for each in code for name in each.read}
    found = {
        each: Access(
            each, addresses[each], *(_arm_size(each, read) if each.is_arm else _x86_size(each))
        )
        for each in code
        if each in addresses
    }
    for each, load in found.items():
        load.is_shuffled = bool(re.fullmatch(r"ld[234][bhwd]?", each.mnemonic))
    # What each place holds: loads that have only been passed on, and the size of made lanes.
    held: dict[str | Value, tuple[list[Access], int | None]] = {}
    copies = []
    for each in code:
        access = found.get(each)
        slot = [access.address] if access and is_on_stack(access.address) else []
        loads_memory = not each.is_store or (each.updates and not each.is_arm)
        places_read = (*each.read, *slot) if loads_memory else each.read
        places_written: list[str | Value] = [*each.written, *(slot if each.is_store else ())]
        sources = [held[place] for place in places_read if place in held]
        loads = list({id(load): load for own, _ in sources for load in own}.values())
        loads += [access] if access and loads_memory and not slot else []
        made = min((size for _, size in sources if size), default=None)
        if lanes := _lane_bytes(each):
            for load in loads:
                load.element_bytes = _least(load.element_bytes, lanes[0])
                load.is_shuffled |= each.mnemonic.startswith(("uzp", "trn", "tbl"))
            loads, made = [], lanes[1]
        elif not each.is_arm and _X86_SHUFFLES.fullmatch(each.mnemonic):
            made = None
            for load in loads:
                load.is_shuffled = True
        held |= dict.fromkeys(places_written, (loads, made))
        if access and each.is_store:
            copies.append((access, made, loads))
    for store, made, loads in copies:
        passed_on = (load.element_bytes for load in loads if not load.is_shuffled)
        store.element_bytes = _least(store.element_bytes, made, *passed_on)
    return list(found.values())


def _least(*sizes: int | None) -> int | None:
    return min(filter(None, sizes), default=None)


def _arm_size(each: Instruction, read: set[str]) -> tuple[int | None, int | None]:
    """Returns the bytes that an instruction moves and, if it says, the size of an element."""
    name, first = each.mnemonic, each.operands[0]
    if listed := re.match(r"\{ ?([vz])\d+\.(\d*)([bhsd])", first):
        lane = _ARM_BYTES[listed[3]] // sve_widening(each)
        names = registers(first)
        # A load that deals elements out to several registers may be there for one of them alone.
        count = len(names if each.is_store else read.intersection(names)) or 1
        if "]" in first or re.match(r"ld\dr(?!q)", name):
            return count * lane, None if lane == 8 else lane
        return count * lane * int(listed[2] or SVE_BYTES // _ARM_BYTES[listed[3]]), lane
    count = 2 if re.fullmatch(r"(ld|st)n?p(sw)?", name) else 1
    if narrow := re.fullmatch(r"(?:ld|st)\w*[rp]s?([bhw])", name):
        return count * _ARM_BYTES[narrow[1]], _ARM_BYTES[narrow[1]]
    return (count * _ARM_BYTES[first[0]] if first[0] in _ARM_BYTES else None), None


def _x86_size(each: Instruction) -> tuple[int | None, int | None]:
    """Returns the bytes that an instruction moves and, if it says, the size of an element."""
    name, text = each.mnemonic, " ".join(each.operands)
    width = max((_X86_VECTORS[size] for size in re.findall(r"%([xyz])mm", text)), default=0)
    if not width:
        suffix = name[-2] if re.fullmatch("mov[sz][bwl].", name) else name[-1]
        return (None if name[0] == "f" else _X86_BYTES.get(suffix)), None
    if part := re.search(r"(?:cast|insert|extract)[fi](?:128|(\d\d)x(\d))", name):
        return int(part[1] or 128) * int(part[2] or 1) // 8, None
    if re.fullmatch(r"v?mov([hl]p[sd]|ddup)", name):
        return (8 if width == 16 else width), None
    if one := re.fullmatch(r"v?(?:mov|pbroadcast|pinsr|pextr)([bwdq])", name):
        return _X86_BYTES[one[1]], None
    if re.fullmatch(r"v?(insertps|extractps)", name):
        return 4, 4
    if one := re.fullmatch(r"v?(?:mov|broadcast)s([hsd])", name):
        return _X86_FLOATS[one[1]], None
    source, result = _lane_bytes(each) or (None, None)
    if source and (re.search(r"s[hsd]$|cvtt?s.2", name) and name.lstrip("v")[0] != "p"):
        return source, source
    if spread := re.search(r"\{1to(\d+)\}", text):
        return width // int(spread[1]), None
    if re.search("cvt.*[xyz]$", name):
        return _X86_VECTORS[name[-1]], None
    if source and result and re.search("cvt|pmov", name):
        in_memory, in_register = (result, source) if each.is_store else (source, result)
        # With no suffix to say otherwise, what narrows into an xmm register reads 16 bytes.
        is_half_filled = in_memory > in_register and width == 16
        return (width if is_half_filled else width * in_memory // in_register), None
    return width, None


def _lane_bytes(each: Instruction) -> tuple[int, int] | None:
    """Returns the size of the lanes that an instruction reads, and of those that it writes."""
    name = each.mnemonic
    if not each.is_arm:
        return _x86_lane_bytes(name, "mm" in str(each))
    sizes = [
        _ARM_BYTES[found[1] or found[2]]
        for operand in each.operands
        if (found := re.match(r"[vz]\d+\.\d*([bhsd])|([bhsdwx])\d+$", operand))
    ]
    is_bitwise = _ARM_LANE_AGNOSTIC.fullmatch(name)
    if not sizes or (is_bitwise and not re.match(r"mov [hs]\d+, v", str(each))):
        return None
    return min(sizes[1:] or sizes), sizes[0]


def _x86_lane_bytes(name: str, is_vector: bool) -> tuple[int, int] | None:
    if found := re.fullmatch(r"v?pmov(?:[sz]x|u?s)?([bwdq])([bwdq])|mov[sz]([bwl])(.)", name):
        return _X86_BYTES[found[1] or found[3]], _X86_BYTES[found[2] or found[4]]
    if found := re.fullmatch(r"v?(?:punpck[lh]([bw]).|pack[us]s([wd])[bw])", name):
        if found[1]:
            return _X86_BYTES[found[1]], _X86_BYTES[found[1]]
        return _X86_BYTES[found[2]], _X86_BYTES[found[2]] // 2
    if _X86_LANE_AGNOSTIC.fullmatch(name) or _X86_SHUFFLES.fullmatch(name) or "broadcast" in name:
        return None
    if found := re.fullmatch(r"v?cvtt?u?(\w\w)2u?(\w\w)([lqxyz]?)", name):
        sizes = {"dq": 4, "qq": 8, "si": 8 if found[3] == "q" else 4}
        source, result = (
            sizes.get(kind) or _X86_FLOATS.get(kind[1], 4) for kind in found.groups()[:2]
        )
        return source, result
    if found := re.fullmatch(r"v?p(?:madd|dp|sad|mul)[us]*([bwd])[us]*([wdq])s?", name):
        return _X86_BYTES[found[1]], _X86_BYTES[found[2]]
    is_float = is_vector and not re.match("v?p", name)
    size = (_X86_FLOATS if is_float else _X86_BYTES).get(name[-1])
    return (size, size) if size else None
