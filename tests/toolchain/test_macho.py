"""The executables built for a Mac run, check their output, and print a valid record."""

import shutil

import numpy as np
import pytest

from orchestrator.schema.messages import Record
from tests.support.command import run_orch
from tests.toolchain.macho import run_macho

VARIANTS = ("opt0_llc0", "opt3_llc3", "clang_O3")
FADD_4S, MAKES_FSUB = 0x4E20D400, 1 << 23


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mac")
    variants = [word for name in VARIANTS for word in ("--variant", name)]
    run_orch("build", "--profile", "apple-m5", "--out", "out", *variants, cwd=folder)
    return next((folder / "out").glob("vec_add*"))


@pytest.mark.parametrize("variant", VARIANTS)
def test_it_checks_times_and_reports(built, variant):
    status, output = run_macho(built / variant, "--token", "abc", "--fixed", "2", "10")
    record = Record.model_validate_json(output)
    assert (status, record.status, record.token, record.timing.calls) == (0, "ok", "abc", 10)


def test_with_its_neon_additions_made_subtractions_it_reports_a_wrong_answer(built, tmp_path):
    program = shutil.copytree(built, tmp_path / "copy") / "opt3_llc3"
    words = np.frombuffer(program.read_bytes()[: program.stat().st_size // 4 * 4], "<u4").copy()
    words[words & 0xFFE0FC00 == FADD_4S] |= MAKES_FSUB
    program.write_bytes(words.tobytes())
    status, output = run_macho(program, "--check")
    record = Record.model_validate_json(output)
    assert (status, record.status, record.fault.kind) == (1, "wrong_answer", "mismatch")
