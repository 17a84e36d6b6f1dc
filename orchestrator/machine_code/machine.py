"""What one instruction does to the integer registers, the flags and the stack.

It follows the arithmetic that addresses and counters are made of, taking it not to overflow.
Any other result is a new unknown.
"""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from orchestrator.machine_code.instructions import Instruction, registers
from orchestrator.machine_code.values import Kind, Unknown, Value

State = dict[str | Value, Value]
"""Values by the name of a register, or by an address on the stack."""

SVE_BYTES = 16
"""The smallest size of an SVE vector."""
ARGUMENTS = {True: [f"x{n}" for n in range(8)], False: ["di", "si", "dx", "cx", "r8", "r9"]}
"""The registers for integer arguments, by whether the code is AArch64's."""
_CLOBBERED = {
    True: [*(f"x{n}" for n in range(19)), "flags"],
    False: [*ARGUMENTS[False], "ax", "r10", "r11", "flags"],
}
_SIGNS = {
    "eq e z none": "=", "ne nz": "<>", "lt lo mi cc l b s": "<", "le ls be": "<=",
    "gt hi g a": ">", "ge hs pl cs ae ns": "=>",
}  # fmt: skip
_CONDITIONS = {name: signs for names, signs in _SIGNS.items() for name in names.split()}
_FOLDED: dict[str, Callable[[int, int], int]] = {
    "and": operator.and_, "or": operator.or_, "xor": operator.xor,
    "shr": lambda number, bits: number >> (bits & 63),
}  # fmt: skip
_SYNONYMS = {
    "orr": "or", "eor": "xor", "lsr": "shr", "asr": "shr", "sar": "shr", "lsl": "shl",
    "sal": "shl", "imul": "mul", "smull": "mul", "umull": "mul", "mvn": "not", "movabs": "mov",
    "sxtw": "mov", "movsl": "mov", "adr": "mov", "adrp": "mov", "smaddl": "madd", "umaddl": "madd",
    "sbfiz": "shl", "ubfiz": "shl", "cmp": "sub", "cmn": "add", "tst": "and", "test": "and",
    "shlx": "shl", "shrx": "shr", "sarx": "shr", "adds": "add", "subs": "sub", "ands": "and",
}  # fmt: skip
_ARITHMETIC: dict[tuple[str, int], Callable[..., Value]] = {
    ("mov", 1): lambda a: a,
    ("add", 2): operator.add,
    ("sub", 2): operator.sub,
    ("mul", 2): operator.mul,
    ("madd", 3): lambda a, b, c: a * b + c,
    ("msub", 3): lambda a, b, c: c - a * b,
    ("neg", 1): lambda a: Value() - a,
    ("not", 1): lambda a: Value(-1) - a,
    ("inc", 1): lambda a: a + Value(1),
    ("dec", 1): lambda a: a - Value(1),
}
_PURE = re.compile(r"and|x?or|sh[lr]|[su]div|[su]bfx|bic|mul|m(add|sub)|mov[sz][bw]|[su]xt[bh]")
_ARM_SETS_FLAGS = re.compile(r"(add|sub|and|bic|neg|adc|sbc)s|f?c?cm[pn]\w*|tst|ptest|while.*")
_X86_KEEPS_FLAGS = re.compile(r"(?!v?(u?comi|p?test)|k(or)?test)(c?mov|lea|set|not|nop|j|[vpk]).*")
_MAX_TERMS = 12


@dataclass
class Machine:
    """Executes instructions symbolically.

    The same expression always gets the same unknown, so that values can be compared.
    """

    state: State = field(default_factory=dict)
    block: tuple[str, int] = ("", 0)
    _unknowns: dict[object, Value] = field(default_factory=dict)

    def unknown(self, kind: Kind, name: object, inputs: Sequence[Value] = ()) -> Value:
        block = self.block if kind in ("result", "join", "carried", "iteration") else None
        key = kind, name, block, *inputs
        if key not in self._unknowns:
            self._unknowns[key] = Value.of(Unknown(kind, name, block, tuple(inputs)))
        return self._unknowns[key]

    def value(self, place: str | Value, state: State | None = None) -> Value:
        if (known := (self.state if state is None else state).get(place)) is not None:
            return known
        if isinstance(place, Value):
            return self.unknown("function", "load", [place])
        return self.unknown("stack" if place == "sp" else "argument", place)

    def condition(self, branch: Instruction) -> Value | None:
        """Returns a value that is not 0 if the branch is taken, or None if it is not understood."""
        name = branch.mnemonic
        if found := re.fullmatch(r"([ct])b(n?z)", name):
            is_whole = found[1] == "c" or branch.operands[1] == "#0"
            tested = self._operand(branch.operands[0], branch)
            return self._test(found[2], tested) if is_whole else None
        return self._test(re.sub(r"^(bc?\.|j)", "", name), self.value("flags"))

    def run(self, each: Instruction) -> Value | None:
        """Executes an instruction, and returns the address that it loads from or stores to."""
        address = None if each.memory is None else self._address(each, each.memory)
        if each.is_call or each.is_unknown or each.mnemonic.startswith("rep"):
            self._forget(each, _CLOBBERED[each.is_arm])
        elif not each.is_arm and re.fullmatch("(push|pop)q", each.mnemonic):
            self._push_or_pop(each)
        elif each.is_arm and address is not None:
            self._transfer(each, address)
        elif not each.is_jump:
            self._compute(each, address)
        return address

    def _forget(self, each: Instruction, names: Sequence[str]) -> None:
        for name in names:
            if name[0] != "v":
                self.state[name] = self.unknown("result", (each.address, name))

    def _push_or_pop(self, each: Instruction) -> None:
        top = self.value("sp")
        if each.mnemonic == "pushq":
            self.state[top - Value(8)] = self._operand(each.operands[0], each)
        self.state |= dict.fromkeys(each.written, self.value(top))
        self.state["sp"] = top + Value(-8 if each.mnemonic == "pushq" else 8)

    def _transfer(self, each: Instruction, address: Value) -> None:
        assert each.memory is not None
        for number, operand in enumerate(each.operands[: each.memory]):
            place = address + Value(number * (8 if operand[0] in "xd" else 4))
            if each.is_store and is_on_stack(place):
                self.state[place] = self._operand(operand, each)
            elif not each.is_store and re.fullmatch(r"[xw]\d+", operand):
                self.state[registers(operand)[0]] = self.value(place)
        base = registers(each.operands[each.memory])[0]
        if each.operands[each.memory].endswith("!"):
            self.state[base] = address
        elif each.memory + 1 < len(each.operands):
            self.state[base] = address + self._operand(each.operands[-1], each)

    def _compute(self, each: Instruction, address: Value | None) -> None:
        places: list[str | Value] = [name for name in each.written if name[0] != "v"]
        if each.is_store and address is not None and is_on_stack(address):
            places.append(address)
        if each.is_arm:
            sets_flags = bool(_ARM_SETS_FLAGS.fullmatch(each.mnemonic))
        else:
            is_vector = "mm" in str(each) and not re.search("comi|test", each.mnemonic)
            sets_flags = not (is_vector or _X86_KEEPS_FLAGS.fullmatch(each.mnemonic))
            sets_flags &= not re.fullmatch(r"s[ah][lr]x.|cltq", each.mnemonic)
        if not places and not sets_flags:
            return
        result = self._arm_result(each) if each.is_arm else self._x86_result(each)
        if result is None or len(places) > 1:
            self._forget(each, each.written)
            places = [place for place in places if isinstance(place, Value)]
            result = self.unknown("result", each.address)
        self.state |= dict.fromkeys(places, result)
        if sets_flags:
            self.state["flags"] = result

    def _arm_result(self, each: Instruction) -> Value | None:
        name, operands = each.mnemonic, each.operands
        if not operands or not re.fullmatch(r"[xw](\d+|zr)|w?sp", operands[0]):
            return None
        if name == "cset":
            return self._test(operands[1], self.value("flags"))
        if counted := re.fullmatch(r"(cnt|inc|dec)([bhwd])", name):
            times = int(operands[-1].partition("mul #")[2] or 1)
            count = Value(times * SVE_BYTES >> "bhwd".index(counted[2]))
            old = Value() if counted[1] == "cnt" else self._operand(operands[0], each)
            return old - count if counted[1] == "dec" else old + count
        sources = self._arm_sources(operands[1:] if each.results else operands, each)
        if name in ("addvl", "rdvl"):
            return sum(sources[:-1], sources[-1] * Value(SVE_BYTES))
        if name == "movk":
            before = self._operand(operands[0], each).number
            mask = 0xFFFF << int(operands[-1].partition("lsl #")[2] or 0)
            made = Value((before or 0) & ~mask) + sources[0]
            return None if before is None else _narrowed(made, operands[0][0] == "w")
        if name in ("bfi", "bfxil"):
            return None
        return self._apply(name, sources[:2] if name.endswith("bfiz") else sources)

    def _arm_sources(self, operands: Sequence[str], each: Instruction) -> list[Value]:
        sources: list[Value] = []
        for operand in operands:
            if shift := re.fullmatch(
                r"(lsl|[su]xt[wx]|[la]sr|[su]xt[bh]|ror)(?: #(\d+))?", operand
            ):
                how = "lsl" if shift[1][1:] in ("xtw", "xtx") else shift[1]
                shifted = self._apply(how, [sources.pop(), Value(int(shift[2] or 0))])
                sources.append(self.unknown("result", each.address) if shifted is None else shifted)
            elif operand == "mul vl":
                sources[-1] *= Value(SVE_BYTES // sve_widening(each))
            else:
                sources.append(self._operand(operand, each))
        return sources

    def _x86_result(self, each: Instruction) -> Value | None:
        name, operands = each.mnemonic, each.operands
        if name == "cltq":
            return self.value("ax")
        if name.startswith("set"):
            return self._test(name[3:], self.value("flags"))
        if not operands or "mm" in str(each) or (not each.results and len(operands) == 1):
            return None
        if name.startswith("lea"):
            return self._address(each, 0)
        used = operands if each.updates else operands[:-1]
        sources = [_narrowed(self._operand(o, each), name[-1] == "l") for o in reversed(used)]
        if re.fullmatch(r"s[ah][lr].", name) and len(sources) == 1:
            sources.append(Value(1))
        return self._apply(name[:-1], sources)

    def _apply(self, name: str, sources: Sequence[Value]) -> Value | None:
        name = _SYNONYMS.get(name, name)
        if arithmetic := _ARITHMETIC.get((name, len(sources))):
            result = arithmetic(*sources)
            if len(result.terms) <= _MAX_TERMS and all(len(p) < 5 for p, _ in result.terms):
                return result
        elif len(sources) == 2 and (simpler := self._bitwise(name, *sources)) is not None:
            return simpler
        return self.unknown("function", name, sources) if _PURE.fullmatch(name) else None

    def _bitwise(self, name: str, left: Value, right: Value) -> Value | None:
        if left == right and name in ("and", "or", "xor"):
            return Value() if name == "xor" else left
        if (number := right.number) is None:
            return None
        if name == "shl":
            return left * Value(1 << (number & 63))
        if left.number is not None and name in _FOLDED:
            return Value(_FOLDED[name](left.number, number))
        if name == "and" and is_on_stack(left):
            return self.unknown("stack", "aligned", [left])
        is_test = [each.kind for each in left.unknowns] == ["test"]
        if name == "and" and (number in (0xFFFFFFFF, -1) or (number == 1 and is_test)):
            return left
        # LLVM adds with `or` where it knows that the low bits are 0, as in an unrolled loop.
        return left + right if name == "or" and number >= 0 else None

    def _test(self, condition: str, tested: Value) -> Value | None:
        if (signs := _CONDITIONS.get(condition)) is None:
            return None
        inner = next(iter(tested.unknowns), None)
        if inner and inner.kind == "test" and tested == Value.of(inner) and signs in ("=", "<>"):
            opposite = "".join(sign for sign in "<=>" if sign not in str(inner.name))
            return tested if signs == "<>" else self.unknown("test", opposite, inner.inputs)
        return self.unknown("test", signs, [tested])

    def _operand(self, operand: str, each: Instruction) -> Value:
        if re.fullmatch(r"[#$]-?\d+|[xw]zr", operand):
            return Value(int(operand[1:].replace("zr", "0")))
        if not each.is_arm and each.memory is not None and operand == each.operands[each.memory]:
            return self.value(self._address(each, each.memory))
        names = registers(operand)
        if len(names) == 1 and names[0][0] not in "vp%":
            return self.value(names[0])
        return self.unknown("result", (each.address, operand))

    def _address(self, each: Instruction, position: int) -> Value:
        operand = each.operands[position]
        if each.is_arm:
            return sum(self._arm_sources(operand.strip("[]!").split(", "), each), Value())
        found = re.match(r"\*?(-?\d*)(?:\(([^,)]*),?([^,)]*),?(\d?)\))?(?!%)", operand)
        if not found:
            return self.unknown("function", operand)
        offset, base, index, scale = found.groups("")
        address = Value(int(offset or 0))
        if base == "%rip":
            address += Value(each.address + each.size)
        elif base:
            address += self._operand(base, each)
        return address + self._operand(index, each) * Value(int(scale or 1)) if index else address


def is_on_stack(address: Value) -> bool:
    """Whether it is a fixed stack slot, as a variable is and an element of a local array is not."""
    return len(address.terms) == 1 and all(each.kind == "stack" for each in address.unknowns)


def sve_widening(each: Instruction) -> int:
    """Returns how many times wider a lane is in the register than in memory."""
    found = re.match(r"(?:ld|st)\w*\d\w*([bhwd]) \{ ?z\d+\.([bhsd])", str(each))
    return 1 << max(0, "bhsd".index(found[2]) - "bhwd".index(found[1])) if found else 1


def _narrowed(value: Value, is_narrow: bool) -> Value:
    if is_narrow and value.number is not None and value.number >> 31 == 1:
        return Value(value.number - (1 << 32))
    return value
