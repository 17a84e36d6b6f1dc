"""Reading the assembly that LLVM prints for AArch64 (Linux and Apple) and x86-64."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_LABEL = re.compile(r'("[^"]+"|[\w.$]+):')
_LOCAL_LABEL = re.compile(r"\.L|L(BB|tmp|loh|CPI|JTI|func|set|exception)|l(tmp|CPI)|\d")


@dataclass(frozen=True)
class Instruction:
    mnemonic: str
    operands: tuple[str, ...]
    remark: str = ""
    """LLVM's comment, which marks spills and reloads."""

    def __str__(self) -> str:
        return f"{self.mnemonic} {', '.join(self.operands)}".rstrip()


@dataclass
class Block:
    """Instructions that are entered only at the first, and left only after the last."""

    label: str | None
    name: str = ""
    """The IR block it came from, such as `vector.body`, where LLVM says."""
    instructions: list[Instruction] = field(default_factory=list)


def is_arm(triple: str) -> bool:
    return triple.startswith(("aarch64", "arm64"))


def is_branch(instruction: Instruction) -> bool:
    return bool(re.fullmatch(r"b|b\.\w+|br|[ct]bn?z|j\w+|ret\w*", instruction.mnemonic))


def symbol_name(symbol: str, triple: str) -> str:
    """As the source spells it."""
    name = symbol.strip('"').partition("@")[0].removeprefix(".L").removesuffix("$local")
    return name.removeprefix("_") if "apple" in triple else name


def functions(assembly: str, triple: str) -> dict[str, list[Block]]:
    found: dict[str, list[Block]] = {}
    blocks = [Block(None)]
    for code, remark in _lines(assembly, triple):
        name = remark[1:].split()[0] if re.match(r"%(?!bb\.)\S", remark) else ""
        if label := _LABEL.fullmatch(code):
            if not _LOCAL_LABEL.match(label[1]):
                blocks = found[symbol_name(label[1], triple)] = []
            blocks.append(Block(label[1], name))
        elif code and not code.startswith("."):
            if blocks[-1].instructions and is_branch(blocks[-1].instructions[-1]):
                blocks.append(Block(None))
            mnemonic, _, rest = " ".join(code.split()).partition(" ")
            operands = re.findall(r"(?:\[[^\]]*\]|\([^)]*\)|\{[^}]*\}|[^,])+", rest)
            blocks[-1].instructions.append(
                Instruction(mnemonic, tuple(operand.strip() for operand in operands), remark)
            )
    return {name: code for name, code in found.items() if any(b.instructions for b in code)}


def _lines(assembly: str, triple: str) -> Iterator[tuple[str, str]]:
    marker = "#" if not is_arm(triple) else ";" if "apple" in triple else "//"
    for line in assembly.splitlines():
        code, _, remark = line.partition(marker)
        yield code.strip(), remark.strip()
