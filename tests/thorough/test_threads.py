"""Threads: OpenMP beside a plain gcc build, MLIR's parallel loops, and a kernel's own threads."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.ceilings.roofs import predict
from orchestrator.results.store.runs import list_runs, read_run
from orchestrator.system.files import bundled
from tests.support import synthetic
from tests.support.built import GCC
from tests.support.command import need, need_qemu
from tests.support.folders import BEST, QEMU, faults, measured, write_folder
from tests.support.kernels import DOUBLE, write_kernel

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or os.cpu_count() < 2, reason="needs two Linux cores"
)


def test_every_construct_computes_what_it_does_under_libgomp(tmp_path):
    need_qemu()
    source = Path(__file__).with_name("openmp.c")
    subprocess.run([need("gcc"), "-fopenmp", source, "-o", tmp_path / "peer"], check=True)
    right = subprocess.check_output(tmp_path / "peer", env={"OMP_NUM_THREADS": "2"})
    manifest = f"""
        source: {source}
        threads: openmp
        expect: {{stdout: right.txt}}
        variants: {{gcc: {{cc: gcc}}}}
    """
    folder = write_folder(tmp_path, "p", {"program.yaml": manifest, "right.txt": right})
    static = "devices: {static: {transport: local, libc: musl}}"
    rows = [
        *measured(folder, variants=("opt0_llc0", "gcc"), threads=(1, 2), rounds=10),
        *measured(folder, variants=(*BEST, "gcc"), threads=(1, 2), llvm=("21",), inventory=static),
        *measured(folder, variants=BEST, threads=(5,), inventory=QEMU),
    ]
    assert (len(rows), faults(rows)) == (9, {})


def test_each_thread_has_a_core_of_its_own_and_the_roof_is_for_that_many(tmp_path, orch):
    text = f"""
        #define _GNU_SOURCE
        #include <omp.h>
        #include <sched.h>
        #include <stdlib.h>
        void k(float *a, float *c) {{
          cpu_set_t all = {{0}};
          #pragma omp parallel
          #pragma omp critical
          {{
            cpu_set_t own;
            sched_getaffinity(0, sizeof own, &own);
            if (CPU_COUNT(&own) != 1) abort();
            CPU_OR(&all, &all, &own);
          }}
          if (CPU_COUNT(&all) != atoi(getenv("ORCH_THREADS"))) abort();
          {DOUBLE}
        }}
    """
    folder = write_kernel(tmp_path, "k", text=text, threads="openmp", variants={"gcc": GCC})
    assert faults(measured(folder, variants=("gcc",), threads=(2,))) == {}
    one, two = measured(folder, variants=BEST, threads=(1, 2), rounds=6)
    assert faults([one, two]) == {}
    assert two.scaling_low <= two.scaling <= two.scaling_high and two.scaling_baseline == 1
    (record,) = read_run(list_runs(tmp_path / "results")[-1]).devices.values()
    (team,) = record.team_ceilings
    workload = synthetic.workload().model_copy(
        update={"work": 1000, "read_bytes": 4000, "write_bytes": 4000, "working_set_bytes": 8000}
    )
    assert (team.cores, two.roofline.predicted_ns) == (2, predict(workload, team).predicted_ns)
    assert "Scaling of k N=1000, over 1 thread" in orch("report").stdout
    assert orch("report", "--format=bencher").stdout.count("threads:2") == 1


def test_a_kernels_own_threads_are_counted_by_a_macro_and_a_variable(tmp_path):
    text = """
        #include <pthread.h>
        #include <stdlib.h>
        static float *in, *out;
        static void *work(void *first) {
          for (long i = (long)first; i < N; i += ORCH_THREADS) out[i] = 2 * in[i];
          return 0;
        }
        void k(float *a, float *c) {
          pthread_t threads[ORCH_THREADS];
          in = a, out = c;
          for (long t = 0; t < atoi(getenv("ORCH_THREADS")); t++)
            pthread_create(threads + t, 0, work, (void *)t);
          for (long t = 0; t < ORCH_THREADS; t++) pthread_join(threads[t], 0);
        }
    """
    folder = write_kernel(tmp_path, "k", text=text, threads="own", reference=None)
    rows = measured(folder, variants=BEST, threads=(1, 2))
    assert ([row.threads for row in rows], faults(rows)) == ([1, 2], {})


PARALLEL = """
func.func @k(%a: memref<64x8xf32>, %c: memref<64x8xf32>) {
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %8 = arith.constant 8 : index
  %64 = arith.constant 64 : index
  HEAD {
    scf.for %j = %0 to %8 step %1 {
      %x = memref.load %a[%i, %j] : memref<64x8xf32>
      %y = arith.addf %x, %x : f32
      memref.store %y, %c[%i, %j] : memref<64x8xf32>
    }
  }
  return
}
"""
HEADS = (
    "scf.parallel (%i) = (%0) to (%64) step (%1)",
    "affine.parallel (%i) = (0) to (64)",
    "scf.forall (%i) in (64)",
)


@pytest.mark.parametrize(
    ("head", "llvm"), [*((head, "21") for head in HEADS), *((h, "17.0.6") for h in HEADS[:2])]
)
def test_mlirs_parallel_loops_run_on_threads(tmp_path, head, llvm):
    (tmp_path / "k.mlir").write_text(PARALLEL.replace("HEAD", head))
    rows = measured(tmp_path / "k.mlir", variants=BEST, threads=(1, 2), llvm=(llvm,))
    assert faults(rows) == {}
    assert not any("runs on one thread" in note for note in rows[1].notes)


def test_a_row_says_that_no_loop_was_shared(tmp_path):
    (row,) = measured(write_kernel(tmp_path, "k", threads="openmp"), variants=BEST, threads=(2,))
    assert any("runs on one thread" in note for note in row.notes)


@pytest.mark.parametrize("llvm", ["17.0.6", "21"])
@pytest.mark.parametrize("name", ["matmul", "conv2d", "vec_add"])
def test_linalgs_parallel_dimensions_run_on_threads(tmp_path, name, llvm):
    shutil.copytree(bundled("kernels") / name, tmp_path / name)
    with (tmp_path / name / "kernel.yaml").open("a") as manifest:
        manifest.write("threads: openmp\n")
    (row,) = measured(tmp_path / name, variants=BEST, threads=(2,), llvm=(llvm,))
    assert faults([row]) == {} and not any("one thread" in note for note in row.notes)


def test_the_bundled_matmul_links_for_macos(orch):
    rows = orch("build", "-k", "matmul_threads", "--profile=apple-m5", "--format=json").rows
    assert {row["status"] for row in rows} == {"ok"}
