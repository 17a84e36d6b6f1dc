"""Projects of make, Meson, CMake and autotools come in as they are, with their own flags."""

import pytest

from orchestrator.schema.errors import BuildError, ToolchainError
from orchestrator.toolchain.runtime import omp
from tests.flags.support import built, output_of
from tests.support.command import need
from tests.support.folders import write_folder
from tests.toolchain.samples import HOST, MAC, PI

pytestmark = pytest.mark.skipif(HOST.os != "linux", reason="needs qemu")

SOURCES = {
    "main.c": '#include <stdio.h>\nint value(void);\nint main(void) { printf("%d", value()); }\n',
    "value.c": "int value(void) { return VALUE; }\n",
}
MESON = {
    "program.yaml": "build: meson setup out && ninja -C out\nexecutable: out/bench",
    "meson.build": """
        project('p', 'c', default_options: ['buildtype=debugoptimized'])
        size = meson.get_compiler('c').sizeof('long')
        own = shared_library('value', 'value.c', c_args: '-DVALUE=@0@'.format(size), soversion: 1)
        executable('bench', 'main.c', link_with: own)
    """,
}
CMAKE = {
    "program.yaml": "build: cmake -B out && cmake --build out\nexecutable: out/bench",
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.23)
        project(p C)
        add_compile_options(-O2)
        add_library(value SHARED value.c)
        target_compile_definitions(value PRIVATE VALUE=8)
        add_executable(bench main.c)
        target_link_libraries(bench value)
    """,
}
AUTOTOOLS = {
    "program.yaml": "build: autoreconf -i && ./configure && make\nexecutable: bench",
    "configure.ac": """
        AC_INIT([p], [1])
        AM_INIT_AUTOMAKE([foreign])
        AC_PROG_CC
        CC="$CC -DVALUE=8"
        LT_INIT
        AC_CONFIG_FILES([Makefile])
        AC_OUTPUT
    """,
    "Makefile.am": """
        lib_LTLIBRARIES = libvalue.la
        libvalue_la_SOURCES = value.c
        bin_PROGRAMS = bench
        bench_SOURCES = main.c
        bench_LDADD = libvalue.la
    """,
}


def with_makefile(tmp_path, makefile, **files):
    need("make")
    manifest = "build: make\nexecutable: bench"
    own = {**SOURCES, "program.yaml": manifest, "Makefile": makefile.encode(), **files}
    return write_folder(tmp_path, "p", own)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "files"),
    [("meson", MESON), ("cmake", CMAKE), ("libtoolize", AUTOTOOLS)],
    ids=["meson", "cmake", "autotools"],
)
def test_a_project_is_cross_compiled_and_its_shared_library_travels(tmp_path, tool, files):
    need(tool)
    program = built(write_folder(tmp_path, "p", {**SOURCES, **files}), target=PI)
    assert output_of(program, PI) == "8"
    assert [name.partition(".")[0] for name in program.files] == ["bench", "libvalue"]
    assert program.build.overruled == ("-O2",)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "files"), [("meson", MESON), ("cmake", CMAKE)], ids=["meson", "cmake"]
)
def test_a_project_is_built_for_a_mac(tmp_path, tool, files):
    need(tool)
    program = built(write_folder(tmp_path, "p", {**SOURCES, **files}), target=MAC)
    assert [name.partition(".")[0] for name in program.files] == ["bench", "libvalue"]


def test_a_makefiles_tools_and_defaults_keep_their_flags(tmp_path):
    makefile = (
        "CC = gcc -DVALUE=__SSP_STRONG__+__ARM_ARCH+__OPTIMIZE__\nAR = ar rc\n"
        "CFLAGS ?= -O0 -fstack-protector-strong -march=armv9-a\n"
        "bench: main.o libvalue.a\n\t$(CC) $^ -o $@\nlibvalue.a: value.o\n\t$(AR) $@ $^\n"
    )
    program = built(with_makefile(tmp_path, makefile), target=PI)
    assert output_of(program, PI) == str(2 + 9 + 1)
    assert program.build.flags["project"] == ("-fstack-protector-strong", "-march=armv9-a")
    assert program.build.overruled == ("-O0",)
    assert "The variant overrules the project's own -O0." in program.build.notes


@pytest.mark.slow
def test_an_object_from_another_compiler_is_pointed_out(tmp_path):
    need("gcc")
    makefile = "bench:\n\tgcc -DVALUE=1 -c value.c\n\t$(CC) main.c value.o -o $@\n"
    notes = built(with_makefile(tmp_path, makefile)).build.notes
    assert any(note.startswith("The variant does not apply to value.o") for note in notes)


@pytest.mark.slow
def test_an_executable_that_was_built_by_hand_is_built_again(tmp_path):
    makefile = "bench: tool\n\tcp tool bench\ntool: main.c\n\t$(CC) -DVALUE=1 *.c -o $@\n"
    folder = with_makefile(tmp_path, makefile)
    (folder / "tool").write_bytes(built(folder).files["bench"].read_bytes())
    assert output_of(built(folder, target=PI), PI) == "1"


def test_a_folder_that_is_left_in_out_is_sent(tmp_path):
    build = 'build: $CC -DVALUE=1 *.c -o "$OUT/bench"; mkdir "$OUT/data"; cp main.c "$OUT/data"'
    program = built(write_folder(tmp_path, "p", {**SOURCES, "program.yaml": build}))
    assert (program.executable, list(program.files)) == ("bench", ["bench", "data/main.c"])


def test_a_failed_download_is_not_taken_for_a_compiler_without_openmp(tmp_path, monkeypatch):
    def fail(*_):
        raise ToolchainError("The network is down.")

    monkeypatch.setattr(omp, "fetched_libomp", fail)
    build = 'build: $CC -fopenmp -c main.c || true; $CC -DVALUE=1 *.c -o "$OUT/bench"'
    with pytest.raises(BuildError, match="The network is down"):
        built(write_folder(tmp_path, "p", {**SOURCES, "program.yaml": build}))


@pytest.mark.sweep
@pytest.mark.parametrize(
    "tools",
    [
        "CC = /usr/bin/gcc $(OWN)",
        "CC = ccache gcc -DVALUE='2 + 3'",
        "CC = gcc\nCC += $(OWN)",
        "ifdef NOTHING\nCC = gcc -DVALUE=0\nelse\nCC = ccache gcc $(OWN)\nendif",
    ],
)
def test_a_makefile_may_name_its_compiler_in_many_ways(tmp_path, tools):
    makefile = f"OWN = -DVALUE=5\n{tools}\nbench:\n\t$(CC) *.c -o $@\n"
    assert output_of(built(with_makefile(tmp_path, makefile), target=PI), PI) == "5"


@pytest.mark.slow
def test_a_generator_is_built_for_the_controller(tmp_path):
    need("gcc")
    makefile = "CC = gcc -std=c99\nbench:\n\tgcc -DVALUE=6 *.c -o made\n"
    makefile += "\t$(CC) -DVALUE=`./made` *.c -o $@\n"
    assert output_of(built(with_makefile(tmp_path, makefile), target=PI), PI) == "6"


@pytest.mark.slow
def test_a_link_by_another_compiler_is_noted_or_refused(tmp_path):
    need("gcc")
    folder = with_makefile(tmp_path, "bench:\n\t$(CC) -DVALUE=1 -c *.c\n\tgcc *.o -o $@\n")
    assert "linked bench with neither" in built(folder).build.notes[-1]
    with pytest.raises(BuildError, match="and so without -ffast-math"):
        built(folder, "{cflags: -ffast-math}")


@pytest.mark.slow
def test_cmakes_own_link_time_optimisation_works_with_an_archive(tmp_path):
    need("cmake")
    lists = CMAKE["CMakeLists.txt"].replace("SHARED", "STATIC")
    lists = lists.replace("add_compile_options(-O2)", "set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)")
    program = built(write_folder(tmp_path, "p", {**SOURCES, **CMAKE, "CMakeLists.txt": lists}))
    assert output_of(program) == "8"
    assert any(flag.startswith("-flto") for flag in program.build.flags["project"])


@pytest.mark.slow
@pytest.mark.parametrize("target", [HOST, PI], ids=["here", "pi"])
def test_a_shared_library_and_its_program_have_one_cxx_library(tmp_path, target):
    files = {
        "thrower.cc": """
            #include <ostream>
            #include <stdexcept>
            void fail(std::ostream &out) { out << 1.5; throw std::runtime_error(" caught"); }
        """,
        "main.cc": """
            #include <iostream>
            void fail(std::ostream &);
            int main() {
              try { fail(std::cout); } catch (const std::exception &e) { std::cout << e.what(); }
            }
        """,
        "program.yaml": """
            build: |
              mkdir lib; $CXX -fPIC -shared thrower.cc -o lib/libthrower.so
              $CXX main.cc lib/libthrower.so -o "$OUT/bench"
        """,
    }
    program = built(write_folder(tmp_path, "p", files), target=target)
    assert output_of(program, target) == "1.5 caught"


@pytest.mark.slow
def test_the_controllers_glibc_does_not_travel_with_a_library_beside_it(tmp_path):
    build = """
        build: |
          mkdir system; $CC -DVALUE=3 -fPIC -shared value.c -o system/libvalue.so
          for name in libc.so libc.so.6 libm.so; do echo synthetic >system/$name; done
          $CC main.c -Lsystem -lvalue -lm -o "$OUT/bench"
    """
    folder = write_folder(tmp_path, "p", {**SOURCES, "program.yaml": build})
    program = built(folder, "{cflags: -pie}")
    assert (list(program.files), output_of(program)) == (["bench", "libvalue.so"], "3")
