"""A tool's refusal is kept while all that it read is as it was. A mishap is never kept."""

import pytest

from orchestrator.kinds.kernel.compile import compile_kernel
from orchestrator.schema.errors import BuildError
from orchestrator.schema.kernel import Flags
from orchestrator.schema.variant import Variant
from orchestrator.system import process
from orchestrator.toolchain.link.linking import build_program
from orchestrator.toolchain.llvm import open_llvm
from tests.toolchain.samples import PI, VARIANTS, kernel_from
from tests.toolchain.test_inputs import NEW, USE, write

# The source, clang's flags, the files at first, and those that mend it.
FAULTS = {
    "missing beside": ('#include "k.h"', "", {}, {"k.h": NEW}),
    "missing in a folder": ("#include <s/k.h>", "-Ia", {"a/x": ""}, {"a/s/k.h": NEW}),
    "missing folder": ("#include <k.h>", "-I{0}/a", {}, {"a/k.h": NEW}),
    "missing beside a header": (
        '#include "a/outer.h"', "", {"a/outer.h": '#define H "k.h"\n#include H'}, {"a/k.h": NEW},
    ),
    "missing and forced": ("", "-Ia -include k.h", {"a/x": ""}, {"a/k.h": NEW}),
    "wrong header": ('#include "k.h"', "", {"k.h": "#error no"}, {"k.h": NEW}),
    "shadowed": ("#include <k.h>", "-Ia -Ib", {"a/x": "", "b/k.h": "?"}, {"a/k.h": NEW}),
    "missing incbin": (NEW + r'__asm__(".incbin \"k.bin\"");', "", {}, {"k.bin": "1"}),
}  # fmt: skip


@pytest.fixture(scope="module")
def llvm():
    return open_llvm(None)


@pytest.fixture
def started(monkeypatch):
    """The commands of the tools that were started."""
    commands, real = [], process.started
    monkeypatch.setattr(process, "started", lambda *a: commands.append(a[0]) or real(*a))
    return commands


def fails_again_with_no_tool(build, started):
    with pytest.raises(BuildError) as first:
        build()
    assert started
    started.clear()
    with pytest.raises(BuildError) as second:
        build()
    assert (str(second.value), started) == (str(first.value), [])
    return str(first.value)


@pytest.mark.sweep
@pytest.mark.parametrize("case", FAULTS)
def test_a_refusal_stands_until_its_cause_is_mended(llvm, tmp_path, started, case):
    text, flags, files, later = FAULTS[case]
    write(tmp_path, files)
    flags = Flags(clang=tuple(flags.format(tmp_path).split()))
    kernel = kernel_from(tmp_path / "k.c", text + USE, flags=flags)

    def build():
        return compile_kernel(llvm, kernel, VARIANTS["opt0_llc0"], PI)

    fails_again_with_no_tool(build, started)
    write(tmp_path, later)
    assert "2222" in build().assembly.read_text()


@pytest.mark.parametrize(
    ("text", "opt", "words"), [("oops", (), "k.c:1"), (NEW, ("-no-such",), "no flag or pass")]
)
def test_a_wrong_source_or_flag_is_tried_once(llvm, tmp_path, started, text, opt, words):
    kernel = kernel_from(tmp_path / "k.c", f'{text}{USE}char at[] = "{tmp_path}";')
    variant = Variant(name="v", opt=opt)
    said = fails_again_with_no_tool(lambda: compile_kernel(llvm, kernel, variant, PI), started)
    assert words in said


def test_an_undefined_symbol_is_linked_once(tmp_path, started):
    main = f'int absent(char *); int main(void) {{ return absent("{tmp_path}"); }}'
    write(tmp_path, {"main.c": main})
    said = fails_again_with_no_tool(lambda: build_program([tmp_path / "main.c"], PI), started)
    assert "absent" in said


@pytest.mark.sweep
@pytest.mark.parametrize(
    "mishap",
    [
        "echo 'error: No space left on device'; exit 1",
        "echo 'error: Disk quota exceeded'; exit 1",
        "echo 'error: cannot open k.h: Too many open files'; exit 1",
        "echo 'error: unable to execute command: Killed'; exit 1",
        "echo 'LLVM ERROR: out of memory'; exit 1",
        "echo 'error: half of it'; kill -KILL $$",
        "echo 'error: half of it'; kill -INT $$",
        "echo 'error: half of it'; exit 137",
    ],
)
def test_a_mishap_is_tried_again(llvm, tmp_path, mishap):
    write(tmp_path, {"once": ""})
    (tools := tmp_path / "bin").mkdir()
    for tool in ("clang", "llc"):
        (tools / tool).symlink_to(llvm.tool(tool))
    first = f"case $* in *kernel.ll) if rm '{tmp_path}/once'; then {mishap}; fi;; esac 2>/dev/null"
    write(tools, {"opt": f"#!/bin/sh\n{first}\nexec '{llvm.tool('opt')}' \"$@\"\n"})
    (tools / "opt").chmod(0o755)
    source = "define void @kernel(ptr %a, ptr %b) {\n  ret void\n}\n"
    build = (
        open_llvm(str(tools)),
        kernel_from(tmp_path / "k.ll", source),
        VARIANTS["opt0_llc0"],
        PI,
    )
    with pytest.raises(BuildError):
        compile_kernel(*build)
    assert compile_kernel(*build).object.exists()
