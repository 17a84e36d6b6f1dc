"""CPU features. `requires` names them as Linux does in /proc/cpuinfo."""

import re

from orchestrator.workspace.words import words_of
from orchestrator.workspace.yaml.node import Node, quote

ARM_FEATURES = {
    "asimd": "neon", "asimdhp": "fullfp16", "fphp": "fullfp16", "asimddp": "dotprod",
    "asimdfhm": "fp16fml", "asimdrdm": "rdm", "fcma": "complxnum", "i8mm": "i8mm", "bf16": "bf16",
    "aes": "aes", "pmull": "aes", "sha2": "sha2", "sha3": "sha3", "crc32": "crc", "atomics": "lse",
    "sve": "sve", "sve2": "sve2", "svei8mm": "i8mm", "svebf16": "bf16", "svef32mm": "f32mm",
    "svef64mm": "f64mm", "sme": "sme", "sme2": "sme2", "smef64f64": "sme-f64f64",
    "smei16i64": "sme-i16i64",
}  # fmt: skip
"""Those that a compiler must be told of, with LLVM's names for them."""
X86_FEATURE = re.compile(r"(s?sse|avx|amx_|fma|f16c|bmi|gfni|popcnt)\w*")

_OTHER_NAMES = {"neon": "asimd", "dotprod": "asimddp", "fp16": "asimdhp", "fullfp16": "asimdhp"}


def read_requires(node: Node | None) -> tuple[str, ...]:
    names = [word.lower().strip(",") for word in words_of(node)]
    for name in names:
        assert node
        if linux := _OTHER_NAMES.get(name.lstrip("+")):
            raise node.error(f"Linux calls {quote(name)} '{linux}'. Write that.")
        if not re.fullmatch(r"[a-z0-9_]+", name):
            raise node.error(f"{quote(name)} is no CPU feature. Name one as /proc/cpuinfo does.")
    return tuple(dict.fromkeys(names))
