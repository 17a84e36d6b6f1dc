"""Whatever a compiler read, or would now find instead, leads to a new build when it changes."""

import shutil

import pytest

from orchestrator.kinds.kernel.compile import compile_kernel
from orchestrator.schema.kernel import Flags
from orchestrator.schema.variant import Variant
from orchestrator.toolchain.cache import steps_built
from orchestrator.toolchain.llvm import open_llvm
from orchestrator.toolchain.zig import compile_c
from tests.toolchain.samples import PI, VARIANTS, kernel_from

OLD, NEW = "#define K 1111\n", "#define K 2222\n"
USE = "\nvoid kernel(int *a, int *b) { b[0] = K; }\n"
OPTIONAL = "#if __has_include({})\n#define K 2222\n#else\n#define K 1111\n#endif"
OLD_BYTES, NEW_BYTES = '.ascii "1111"\n', '.ascii "2222"\n'

# The source, clang's flags, the files at first, and those that are then written.
HEADERS = {
    "isystem": ("#include <k.h>", "-isystem b", {"b/k.h": OLD}, {"b/k.h": NEW}),
    "idirafter": ("#include <k.h>", "-idirafterb", {"b/k.h": OLD}, {"b/k.h": NEW}),
    "forced": ("", "-include k.h", {"k.h": OLD}, {"k.h": NEW}),
    "forced shadow": ("", "-Ia -Ib -include k.h", {"b/k.h": OLD, "a/x": ""}, {"a/k.h": NEW}),
    "shadow": ("#include <s/k.h>", "-Ia -Ib", {"b/s/k.h": OLD, "a/x": ""}, {"a/s/k.h": NEW}),
    "new folder": ("#include <k.h>", "-I{0}/a -Ib", {"b/k.h": OLD}, {"a/k.h": NEW}),
    "beside the source": ('#include "k.h"', "-Ib", {"b/k.h": OLD}, {"k.h": NEW}),
    "beside a header": (
        '#include "a/outer.h"', "-Ib",
        {"a/outer.h": '#include "k.h"', "b/k.h": OLD}, {"a/k.h": NEW},
    ),
    "by a macro": (
        '#include "a/outer.h"', "-Ib",
        {"a/outer.h": '#define H "k.h"\n#include H', "b/k.h": OLD}, {"a/k.h": NEW},
    ),
    "over libc": (
        f"#include <math.h>\n#ifndef K\n{OLD}#endif", "-Ia", {"a/x": ""}, {"a/math.h": NEW},
    ),
    "has_include": (OPTIONAL.format('"k.h"'), "", {}, {"k.h": ""}),
    "has_include in a folder": (OPTIONAL.format("<k.h>"), "-Ia", {"a/x": ""}, {"a/k.h": ""}),
    "nested response file": (
        "", "@outer.txt", {"outer.txt": "'@{0}/k.txt'", "k.txt": "-DK=1111"}, {"k.txt": "-DK=2222"},
    ),
}  # fmt: skip
ASSEMBLY = {
    "incbin": (r".incbin \"{0}/k.bin\"", {"k.bin": "1111"}, {"k.bin": "2222"}),
    "incbin beside": (r'.incbin \"" "k.bin" "\"', {"k.bin": "1111"}, {"k.bin": "2222"}),
    "nested include": (
        r".include \"outer.s\"",
        {"outer.s": '.include "k.s"\n', "k.s": OLD_BYTES}, {"k.s": NEW_BYTES},
    ),
}  # fmt: skip


@pytest.fixture(scope="module")
def llvm():
    return open_llvm(None)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.replace("{0}", str(folder)))


def expect_new_code(llvm, kernel, variant, folder, later, is_cached=True):
    first = compile_kernel(llvm, kernel, variant, PI)
    assert "1111" in first.assembly.read_text()
    before = steps_built()
    assert compile_kernel(llvm, kernel, variant, PI) == first
    assert (steps_built() == before) == is_cached
    write(folder, later)
    second = compile_kernel(llvm, kernel, variant, PI)
    assert "2222" in second.assembly.read_text()
    assert second.build.object_sha256 != first.build.object_sha256


@pytest.mark.parametrize("case", HEADERS)
def test_a_header_counts(llvm, tmp_path, case):
    text, flags, files, later = HEADERS[case]
    write(tmp_path, files)
    flags = Flags(clang=tuple(flags.format(tmp_path).split()))
    kernel = kernel_from(tmp_path / "k.c", text + USE, flags=flags)
    expect_new_code(llvm, kernel, VARIANTS["opt0_llc0"], tmp_path, later)


@pytest.mark.parametrize("variant", ["opt0_llc0", "clang_O3"])
@pytest.mark.parametrize("case", ASSEMBLY)
def test_a_file_that_the_assembler_takes_in_counts(llvm, tmp_path, case, variant):
    line, files, later = ASSEMBLY[case]
    write(tmp_path, files)
    kernel = kernel_from(tmp_path / "k.c", f'#define K 0\n__asm__("{line.format(tmp_path)}");{USE}')
    expect_new_code(llvm, kernel, VARIANTS[variant], tmp_path, later)


def test_a_step_that_looks_for_a_computed_name_is_never_reused(llvm, tmp_path):
    kernel = kernel_from(tmp_path / "k.c", f'#define H "k.h"\n{OPTIONAL.format("H")}{USE}')
    expect_new_code(llvm, kernel, VARIANTS["opt0_llc0"], tmp_path, {"k.h": ""}, is_cached=False)


def test_a_file_that_no_compiler_looked_for_costs_no_build(llvm, tmp_path):
    write(tmp_path, {"k.h": OLD})
    kernel = kernel_from(tmp_path / "k.c", f'#include <arm_neon.h>\n#include "k.h"{USE}')
    compile_kernel(llvm, kernel, VARIANTS["opt0_llc0"], PI)
    write(tmp_path, {"notes.txt": "", "other.h": NEW, "k.h": OLD})
    before = steps_built()
    compile_kernel(llvm, kernel, VARIANTS["opt0_llc0"], PI)
    assert steps_built() == before


@pytest.mark.parametrize("edit", ["echo '#define K 2222' >a/k.h", "rm a/k.h", "mv a old; mv b a"])
def test_a_header_that_changes_during_the_build_leaves_no_old_code(llvm, tmp_path, edit):
    write(tmp_path, {"a/k.h": OLD, "b/k.h": NEW, "once": ""})
    (tools := tmp_path / "bin").mkdir()
    for tool in ("opt", "llc"):
        (tools / tool).symlink_to(llvm.tool(tool))
    after = f"cd '{tmp_path}'; if rm once 2>/dev/null; then {edit}; fi"
    write(tools, {"clang": f"#!/bin/sh\n'{llvm.tool('clang')}' \"$@\" || exit\n{after}\n"})
    (tools / "clang").chmod(0o755)
    flags = Flags(clang=(f"-I{tmp_path}/a", f"-I{tmp_path}/b"))
    kernel = kernel_from(tmp_path / "k.c", f"#include <k.h>{USE}", flags=flags)
    for _ in range(2):
        compiled = compile_kernel(open_llvm(str(tools)), kernel, VARIANTS["opt0_llc0"], PI)
        assert "2222" in compiled.assembly.read_text()


def test_a_plugin_that_a_response_file_names_counts(llvm, tmp_path):
    library = next(llvm.tool("opt").parents[1].glob("lib/libz.*"))
    plugin = shutil.copy(library, tmp_path / "plugin.so")
    write(tmp_path, {"flags.txt": f"-load={plugin}"})
    kernel = kernel_from(tmp_path / "k.c", OLD + USE)
    variant = Variant(name="plugged", opt=("@flags.txt",))
    assert not compile_kernel(llvm, kernel, variant, PI).build.notes
    plugin.write_text("no library")
    before = steps_built()
    compile_kernel(llvm, kernel, variant, PI)
    assert steps_built() == before + 1


def test_our_own_c_is_built_again_for_a_header_that_shadows(tmp_path):
    write(tmp_path, {"k.c": f"#include <k.h>{USE}", "a/x": "", "b/k.h": OLD})
    flags = [f"-I{tmp_path}/a", f"-isystem{tmp_path}/b", "-Wno-unused-parameter"]
    objects = []
    for files in ({}, {"b/k.h": NEW}, {"a/k.h": OLD}):
        write(tmp_path, files)
        objects.append(compile_c(tmp_path / "k.c", PI, flags=flags).read_bytes())
    assert objects[0] == objects[2] != objects[1]
