"""Counts of instructions repeat, through the command line."""

from tests.support.command import run_orch
from tests.support.counted import needs_qemu, write_lab, write_libc_user, write_loop
from tests.support.kernels import write_kernel

pytestmark = needs_qemu


def test_counts_are_identical_over_ten_runs_in_unlike_folders_and_environments(tmp_path):
    kernels = ["-k", write_loop(tmp_path), "-k", write_libc_user(tmp_path), "-k", "vec_add"]
    seen = set()
    for number in range(10):
        folder = tmp_path / ("f" * (1 + 13 * number))
        folder.mkdir()
        lab = folder / "lab.yaml"
        lab.write_text(f"devices: {{arm: {{transport: qemu, workdir: {folder}/work}}}}")
        env = {"PADDING": "x" * 411 * number, "MALLOC_PERTURB_": str(number)}
        flags = ["--hosts", lab, "--variant", "opt3_llc3", "--format", "json"]
        rows = run_orch("run", *kernels, *flags, cwd=folder, env=env).rows
        seen.add(tuple(row["instructions"] for row in rows))
    [counts] = seen
    assert counts[0] == 1 + 5 * 1000 + 1 and None not in counts


def test_a_count_beyond_32_bits_is_exact_and_one_that_varies_is_refused(tmp_path):
    long = """__attribute__((naked)) void spin(void) {
      __asm__("ldr x0, =5000000\\n 1: .fill 998, 4, 0xd503201f\\n"
              "subs x0, x0, 1\\n b.ne 1b\\n ret");
    }"""
    moody = """#include <unistd.h>
    void moody(void) { for (volatile int left = getpid() % 4096; left--;) {} }"""
    kernels = [
        write_kernel(tmp_path, name, text=text, reference=None, args=[])
        for name, text in (("spin", long), ("moody", moody))
    ]
    flags = ["--hosts", write_lab(tmp_path), "--variant", "opt3_llc3", "--format", "json"]
    rows = run_orch("run", "-k", kernels[0], "-k", kernels[1], *flags, cwd=tmp_path).rows
    assert rows[0]["instructions"] == 1 + 1000 * 5_000_000 + 1
    assert rows[-1]["instructions"] is None and "No exact count" in " ".join(rows[-1]["warnings"])
