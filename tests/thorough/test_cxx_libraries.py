"""C++ gets the headers and the library that suit its compiler, or that it asks for."""

import subprocess
import sys

import pytest
import yaml

from orchestrator.kinds.kernel.kind import KIND
from orchestrator.kinds.kind import Stored
from orchestrator.results.store.runs import list_runs, read_run
from orchestrator.schema.errors import UnsupportedBuildError
from orchestrator.system.files import sha256_of
from tests.support.built import GCC, started, written_out
from tests.support.command import need
from tests.support.folders import faults, measured, write_folder
from tests.support.kernels import write_kernel
from tests.toolchain.samples import HOST, MAC, PI

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's gcc")

WHICH = """
    #include <charconv>
    #include <cstdio>
    int main() {
      double value = 0;
      const char text[] = "2.5";
      std::from_chars(text, text + 3, value);
    #ifdef _LIBCPP_VERSION
      std::printf("libc++ %d %g", _LIBCPP_VERSION / 10000, value);
    #else
      std::printf("libstdc++ %g", value);
    #endif
    }
"""
THREADS_AND_EXCEPTIONS = """
    #include <chrono>
    #include <future>
    #include <iostream>
    #include <memory>
    #include <mutex>
    #include <sys/single_threaded.h>
    int main() {
      std::once_flag once;
      std::call_once(once, [] { std::cout << (__libc_single_threaded ? "alone " : "many "); });
      auto text = std::make_shared<std::string>("thrown");
      auto done = std::async(std::launch::async, [text] { throw std::runtime_error(*text); });
      done.wait_for(std::chrono::seconds(60));
      try { done.get(); } catch (const std::exception &error) { std::cout << error.what(); }
      std::cout << (__libc_single_threaded ? " alone" : " many");
    }
"""


@pytest.fixture(autouse=True)
def _gcc():
    for program in GCC["cc"].values():
        need(program)


def write_program(parent, text, **keys):
    manifest = yaml.safe_dump({"source": "p.cc", "variants": {"gcc": GCC}, **keys})
    return write_folder(parent, "p", {"program.yaml": manifest, "p.cc": text})


@pytest.mark.parametrize(
    ("llvm", "keys", "printed"),
    [
        ("21", {}, "libc++ 21 2.5"),
        ("21", {"libs": ["stdc++"]}, "libstdc++ 2.5"),
        ("17.0.6", {"flags": {"clang": ["-stdlib=libstdc++"]}}, "libstdc++ 2.5"),
    ],
)
def test_the_library_is_the_llvms_own_unless_another_is_asked_for(tmp_path, llvm, keys, printed):
    executable, build = written_out(write_program(tmp_path, WHICH, **keys), PI, llvm=llvm)
    assert started(executable, PI).stdout == printed
    assert ([each.name for each in build.libraries], build.notes) == (printed.split()[:1], ())


@pytest.mark.parametrize("target", [HOST, PI], ids=["native", "aarch64"])
def test_gcc_has_libstdcxx_with_its_threads_and_exceptions(tmp_path, target):
    executable, build = written_out(write_program(tmp_path, THREADS_AND_EXCEPTIONS), target, "gcc")
    assert started(executable, target).stdout == "alone thrown many"
    assert [each.name for each in build.libraries] == ["libstdc++"]


def test_an_archive_built_against_libstdcxx_takes_the_sources_strings(tmp_path):
    text = """
        #include <string>
        std::string twice(const std::string &);
        void k(float *a, float *c) {
          for (long i = 0; i < N; i++) c[i] = a[i] * twice("x").size();
        }
    """
    folder = write_kernel(tmp_path, "k", source="k.cc", text=text, libs=["twice"])
    library = "#include <string>\nstd::string twice(const std::string &s) { return s + s; }"
    (tmp_path / "twice.cc").write_text(library)
    subprocess.run([need("g++"), "-O2", "-c", "twice.cc"], cwd=tmp_path, check=True)
    subprocess.run([need("ar"), "rc", folder / "libtwice.a", "twice.o"], cwd=tmp_path, check=True)
    assert faults(measured(folder, variants=("opt3_llc3",))) == {}
    run = read_run(list_runs(tmp_path / "results")[-1])
    (result,) = run.results
    assert [each.name for each in result.build.libraries] == ["libstdc++"]
    target = run.devices[result.case.device].target
    relinked = KIND.restore(Stored.of(run, result), target, [None])
    assert sha256_of(relinked.executable) == result.artifacts.executable


def test_macos_has_all_of_the_llvms_own_libcxx(tmp_path):
    _, build = written_out(write_program(tmp_path, WHICH), MAC, llvm="21")
    assert [each.label[:9] for each in build.libraries] == ["libc++ 21"]


def test_libstdcxx_is_refused_where_there_is_none(tmp_path):
    folder = write_program(tmp_path, WHICH, flags={"clang": ["-stdlib=libstdc++"]})
    with pytest.raises(UnsupportedBuildError, match="only for Linux with glibc"):
        written_out(folder, MAC)
