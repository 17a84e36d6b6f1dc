"""The link's flags take effect, and link-time optimisation is the chosen LLVM's."""

import io
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from orchestrator.schema.errors import BuildError, UnsupportedBuildError
from orchestrator.toolchain.llvm import open_llvm
from tests.flags.support import built, output_of
from tests.support.folders import write_folder
from tests.toolchain.samples import HOST, MAC, PI

pytestmark = pytest.mark.skipif(HOST.os != "linux", reason="needs qemu, and reads ELF")

TWO_FILES = {
    "main.c": """
        #include <stdio.h>
        int value(int);
        int main(int count, char **words) { printf("%d", value(count)); }
    """,
    "value.c": "int factor = 42;\nint value(int count) { return factor * count; }\n",
}
SOURCES = {**TWO_FILES, "program.yaml": "source: [main.c, value.c]"}
THROUGH_AN_ARCHIVE = {
    **TWO_FILES,
    "other/value.c": "void missing(void);\nvoid unused(void) { missing(); }\n",
    "program.yaml": """
        build: |
          $CC -c value.c; $CC -c other/value.c -o other/value.o
          $AR qcs libvalue.a other/value.o value.o
          $CC main.c -L. -lvalue -o "$OUT/bench"
    """,
}


def elf_of(program):
    return ELFFile(io.BytesIO(program.files[program.executable].read_bytes()))


def imported_by(program):
    symbols = elf_of(program).get_section_by_name(".dynsym").iter_symbols()
    return {symbol.name for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"}


def value_by_hand(version, source):
    clang = [open_llvm(version).tool("clang"), "--target=aarch64-linux-gnu", "-mcpu=cortex-a76"]
    command = [*clang, "-O3", "-xc", "-c", "-", "-o", "-"]
    made = subprocess.run(command, input=source.encode(), capture_output=True, check=True).stdout
    return ELFFile(io.BytesIO(made)).get_section_by_name(".text").data()


def one_file(tmp_path, body):
    main = f"#include <math.h>\n#include <stdio.h>\n#include <string.h>\n{body}"
    return write_folder(tmp_path, "p", {"main.c": main, "program.yaml": "source: main.c"})


@pytest.mark.sweep
@pytest.mark.parametrize("files", [SOURCES, THROUGH_AN_ARCHIVE], ids=["sources", "archive"])
@pytest.mark.parametrize("keys", ["{clang: -flto}", "{clang: -flto=thin}", "{cflags: -flto=thin}"])
def test_link_time_optimisation_sees_across_files(tmp_path, keys, files):
    folder = write_folder(tmp_path, "p", files)
    apart, together = built(folder), built(folder, keys)
    assert output_of(apart) == output_of(together) == "42"
    # Only the whole program shows that nothing changes the factor.
    assert b"\x2a\0\0\0" in elf_of(apart).get_section_by_name(".data").data()
    data = elf_of(together).get_section_by_name(".data")
    assert not data or b"\x2a\0\0\0" not in data.data()


@pytest.mark.sweep
@pytest.mark.parametrize("files", [SOURCES, THROUGH_AN_ARCHIVE], ids=["sources", "archive"])
@pytest.mark.parametrize("lto", ["-flto=thin", "-flto"])
def test_the_chosen_llvms_back_end_makes_the_code(tmp_path, lto, files):
    """The two back ends have different instructions for `value`, as each clang shows by hand."""
    value = (
        "__attribute__((noinline)) int value(int n) { return __builtin_popcount(n) + n / 7 * 45; }"
    )
    folder = write_folder(tmp_path, "p", {**files, "value.c": value})
    codes = {version: value_by_hand(version, value) for version in ("17.0.6", "21")}
    for version in codes:
        text = elf_of(built(folder, f"{{clang: {lto}}}", PI, version)).get_section_by_name(".text")
        assert [each for each, code in codes.items() if code in text.data()] == [version]
    for flag in ("-mllvm -align-all-functions=12", "-Wl,-mllvm,-align-all-functions=12"):
        padded = built(folder, f"{{clang: '{lto} {flag}'}}", PI)
        assert elf_of(padded).get_section_by_name(".text")["sh_addralign"] == 4096


@pytest.mark.slow
def test_link_time_optimisation_links_for_a_mac(tmp_path):
    program = built(write_folder(tmp_path, "p", THROUGH_AN_ARCHIVE), "{clang: -flto=thin}", MAC)
    assert program.files["bench"].read_bytes().startswith(b"\xcf\xfa\xed\xfe")


@pytest.mark.slow
def test_two_definitions_are_an_error_under_link_time_optimisation_too(tmp_path):
    files = {**SOURCES, "main.c": "int factor = 1;\nint main(void) { return factor; }"}
    with pytest.raises(BuildError, match="two sources define 'factor'"):
        built(write_folder(tmp_path, "p", files), "{clang: -flto}")


@pytest.mark.sweep
@pytest.mark.parametrize("target", [HOST, PI], ids=["here", "pi"])
def test_fast_math_flushes_denormals(tmp_path, target):
    body = 'volatile float tiny = 1e-38f;\nint main(void) { tiny /= 64; printf("%g", tiny); }'
    folder = one_file(tmp_path, body)
    plain, fast = (built(folder, keys, target) for keys in ("{}", "{cflags: -ffast-math}"))
    assert (output_of(plain, target), output_of(fast, target)) == ("1.5625e-40", "0")


@pytest.mark.slow
@pytest.mark.parametrize("target", [HOST, PI], ids=["here", "pi"])
def test_static_gives_an_executable_that_loads_nothing(tmp_path, target):
    folder = one_file(tmp_path, 'int main(int n, char **v) { printf("%.3f", exp(n)); }')
    program = built(folder, "{clang: -static}", target)
    assert output_of(program, target) == "2.718"
    assert not elf_of(program).get_section_by_name(".interp")
    with pytest.raises(UnsupportedBuildError, match="macOS has no static"):
        built(folder, "{clang: -static}", MAC)


def test_the_linkers_own_flags_arrive(tmp_path):
    body = 'int __wrap_puts(const char *s) { return printf("wrapped"); }\n'
    folder = one_file(tmp_path, body + 'int main(void) { puts("plain"); }')
    program = built(folder, "{clang: '-pie -Wl,--wrap=puts,--icf=all'}")
    assert (output_of(program), elf_of(program)["e_type"]) == ("wrapped", "ET_DYN")


def test_a_file_that_the_linker_reads_counts_as_code(tmp_path):
    folder, flags = one_file(tmp_path, "int main(void) {}"), []
    for first in ("main", "_start"):
        (folder / "order.txt").write_text(first)
        flags.append(
            built(folder, "{clang: '-Wl,--symbol-ordering-file=order.txt'}").build.link_flags
        )
    assert flags[0] != flags[1]
    with pytest.raises(BuildError, match=r"-lz is refused.*`libs`"):
        built(folder, "{clang: -lm -lz}")


@pytest.mark.parametrize("target", [HOST, PI], ids=["here", "pi"])
def test_a_builtin_brings_no_other_c_library_with_it(tmp_path, target):
    body = """
        volatile __int128 wide = 7;
        int main(int n, char **v) { memcpy(v[0], v[1], n); return wide / n + exp(n) + strlen(*v); }
    """
    assert {"exp", "memcpy", "strlen"} <= imported_by(built(one_file(tmp_path, body), "{}", target))


@pytest.mark.parametrize(
    ("flag", "target", "error", "words"),
    [
        ("-Wl,--nonsense", HOST, BuildError, "unknown argument '--nonsense'"),
        ("-static-pie", HOST, UnsupportedBuildError, "only for musl"),
        ("-Wl,-z,now", MAC, UnsupportedBuildError, "has no -z"),
    ],
)
@pytest.mark.parametrize("how", ["source: main.c", 'build: $CC main.c -o "$OUT/bench"'])
def test_a_flag_that_the_linker_lacks_is_refused(tmp_path, how, flag, target, error, words):
    folder = write_folder(tmp_path, "p", {"main.c": "int main(void) {}", "program.yaml": how})
    with pytest.raises(error, match=words):
        built(folder, f"{{clang: '{flag}'}}", target)


@pytest.mark.slow
@pytest.mark.parametrize("keys", ["{clang: -O3}", "{clang: -flto}"])
@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ("-lfirst -lsecond", "1"),
        ("-lsecond -lfirst", "2"),
        ("-lm", "1"),
        ("wrap.c -Wl,--wrap=value -lfirst", "11"),
    ],
)
def test_the_function_is_the_one_that_a_linker_takes(tmp_path, keys, inputs, expected):
    """`libsecond.a` is machine code in either variant, and `libm.a` is the project's own."""
    files = {
        "main.c": TWO_FILES["main.c"],
        "first.c": "int value(int n) { return 1; }",
        "second.s": ".globl value\nvalue: "
        + ("movl $2, %eax; ret\n" if HOST.arch == "x86_64" else "mov w0, 2; ret\n"),
        "wrap.c": "int __real_value(int);\nint __wrap_value(int n) { return 10+__real_value(n); }",
        "program.yaml": f"""
            build: |
              $CC -c first.c second.s
              $AR rcs libfirst.a first.o; $AR rcs libsecond.a second.o; cp libfirst.a libm.a
              $CC main.c -L. {inputs} -o "$OUT/bench"
        """,
    }
    assert output_of(built(write_folder(tmp_path, "p", files), keys)) == expected


@pytest.mark.slow
def test_the_linker_may_fold_what_opt_and_llc_made(tmp_path):
    twins = (f"__attribute__((noinline)) int {name}(int n) {{ return n * 77; }}" for name in "ab")
    folder = one_file(
        tmp_path, "\n".join([*twins, "int main(int n, char **v) { return a(n) - b(n + 1); }"])
    )
    plain, folded = (built(folder, keys) for keys in ("{}", "{cflags: '-Wl,--icf=safe'}"))
    sizes = [elf_of(each).get_section_by_name(".text").data_size for each in (plain, folded)]
    assert sizes[1] < sizes[0]
