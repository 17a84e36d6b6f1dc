"""Compiling a kernel's C with the toolchain's clang and the target's libc headers."""

import re
from collections.abc import Sequence
from pathlib import Path

from orchestrator.schema.build import Target
from orchestrator.schema.kernel import Kernel
from orchestrator.toolchain.compile.llvm_ir import OTHER_MAIN
from orchestrator.toolchain.compile.steps import SOURCE_STEM, Steps
from orchestrator.toolchain.cpus import triple_of
from orchestrator.toolchain.inputs import LIST_HEADERS
from orchestrator.toolchain.zig import libc_flags

# At -O0 clang would mark every function `optnone`, and opt could do nothing.
FRONT_END_ONLY = ("-O2", "-Xclang", "-disable-llvm-passes")

_SYSTEM_INCLUDE = re.compile(r"^[ \t]*#[ \t]*include[ \t]*(<[^>\n]+>)", re.MULTILINE)


def clang_flags(kernel: Kernel, target: Target, own: Sequence[str]) -> list[str]:
    """The flags that decide the code, the variant's last."""
    flags = [f"--target={triple_of(target)}"]
    if target.arch == "aarch64":
        flags.append(f"-mcpu={target.cpus[0]}")
    elif target.cpus[0] != "generic":
        flags.append(f"-march={target.cpus[0]}")
    # NEON is on already, and naming it here would overrule a user's `+nosimd`.
    for feature in (feature for feature in target.features if feature != "+neon"):
        flags += ["-Xclang", "-target-feature", "-Xclang", feature]
    # Distributions differ on the stack protector, and MLIR's code has none.
    flags += ["-fPIC", "-fno-semantic-interposition", "-fno-stack-protector"]
    macros = [f"-D{name}={value}" for name, value in kernel.macros.items()]
    return [*flags, *macros, *kernel.flags.clang, *own]


def run_clang(
    steps: Steps, kernel: Kernel, target: Target, flags: Sequence[str], output: str
) -> Path:
    """Makes IR, assembly or an object, by the suffix of `output`."""
    form = {".ll": ["-S", "-emit-llvm"], ".s": ["-S"], ".o": ["-c"]}[Path(output).suffix]
    setup = [*libc_flags(target), "-fno-discard-value-names", "-fno-color-diagnostics"]
    if steps.llvm.major >= 16:
        setup.append("--no-default-config")
    if re.search(r"\bmain\s*\(", steps.source.text):
        setup.append(f"-Dmain={OTHER_MAIN}")
    path = Path(steps.source.path)
    if path.name != steps.source.path or path.exists():
        folder = path.absolute().parent
        setup += [f"-iquote{folder}", f"-ffile-prefix-map={folder}=."]
    setup += ["-fdebug-compilation-dir=.", *LIST_HEADERS]
    if target.os == "macos":
        # Mach-O has no interposition, and clang would warn the user of a flag that is ours.
        flags = [flag for flag in flags if flag != "-fno-semantic-interposition"]
    # Under -I, a header in angle brackets may be the user's own, and need the macros.
    hidden = [] if any(flag.startswith("-I") for flag in flags) else list(kernel.macros)
    return steps.run("clang", [*flags, *setup, *form], _files(steps.source.text, hidden), output)


def _files(text: str, macros: Sequence[str]) -> dict[str, str]:
    """The source, with a parameter such as `n` or `T` hidden from each system header."""
    headers: dict[str, str] = {}

    def shield(include: re.Match[str]) -> str:
        name = f"orch-include-{len(headers)}.h"
        hide = "".join(f'#pragma push_macro("{macro}")\n#undef {macro}\n' for macro in macros)
        restore = "".join(f'#pragma pop_macro("{macro}")\n' for macro in macros)
        headers[name] = f"{hide}#include {include[1]}\n{restore}"
        return f'#include "{name}"'

    shielded = _SYSTEM_INCLUDE.sub(shield, text) if macros else text
    return {f"{SOURCE_STEM}.c": shielded, **headers}
