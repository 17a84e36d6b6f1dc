"""Programs link for every target, and run where this machine can run them."""

import subprocess

import lief
import pytest

from orchestrator.schema.errors import BuildError
from orchestrator.toolchain.link.linking import build_program
from orchestrator.toolchain.zig import compile_c
from tests.support.command import need_qemu
from tests.toolchain.samples import HOST, MAC, PI

MAIN = """
#include <math.h>
#include <stdio.h>
#include "base.h"
int main(int count, char **words) {
  (void)words;
  printf("%.0f", pow(BASE, count + 1.5));
}
"""


@pytest.fixture
def main(tmp_path):
    (tmp_path / "base.h").write_text("#define BASE 4\n")
    (tmp_path / "main.c").write_text(MAIN)
    return tmp_path / "main.c"


def test_a_changed_header_gives_a_new_program(main):
    assert subprocess.check_output([build_program([main], HOST)]) == b"32"
    main.with_name("base.h").write_text("#define BASE 9\n")
    assert subprocess.check_output([build_program([main], HOST)]) == b"243"


def test_generated_headers_count(main):
    main.with_name("base.h").unlink()
    for base, output in [(4, b"32"), (9, b"243")]:
        code = compile_c(main, HOST, headers={"base.h": f"#define BASE {base}\n"})
        assert subprocess.check_output([build_program([code], HOST)]) == output


@pytest.mark.parametrize("libc", ["glibc", "musl"])
def test_aarch64_programs_suit_large_pages_and_run_under_qemu(main, libc):
    program = build_program([main], PI.model_copy(update={"libc": libc}), cpu="cortex-a76")
    elf = lief.parse(program)
    assert {s.alignment for s in elf.segments if s.type == lief.ELF.Segment.TYPE.LOAD} == {65536}
    assert elf.has_interpreter == (libc == "glibc")
    assert subprocess.check_output([*need_qemu(), program]) == b"32"


def test_qemu_stands_in_for_a_cpu_that_it_lacks():
    assert "cortex-a76" in need_qemu("cortex-a76")
    assert "max" in need_qemu("apple-m2")


def test_mach_o_is_signed(main):
    assert lief.parse(build_program([main], MAC, cpu="apple-m2")).has_code_signature


@pytest.mark.parametrize("target", [PI, MAC])
def test_another_folder_and_cache_give_the_same_bytes(main, target, tmp_path, monkeypatch):
    first = build_program([main], target).read_bytes()
    (tmp_path / "moved").mkdir()
    for name in ("main.c", "base.h"):
        (tmp_path / name).rename(tmp_path / "moved" / name)
    monkeypatch.setenv("ORCH_CACHE_DIR", str(tmp_path / "cache"))
    assert build_program([tmp_path / "moved" / "main.c"], target).read_bytes() == first


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("int main(void) { int idle; }", r"main\.c:1:\d+: error: unused variable"),
        ("int absent(void); int main(void) { return absent(); }", "Linking failed.*absent"),
    ],
)
def test_warnings_and_missing_symbols_fail(main, text, message):
    main.write_text(text)
    with pytest.raises(BuildError, match=message):
        build_program([main], HOST)
