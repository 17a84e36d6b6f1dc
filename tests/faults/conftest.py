from pathlib import Path

import pytest

from tests.faults.rig import Rig
from tests.support.kernels import write_kernel
from tests.support.ssh.sshd import Sshd


@pytest.fixture(scope="session")
def new_rig(tmp_path_factory):
    """Rigs share one sshd, and the builds of one good run."""
    if not Path("/proc/self/cwd").exists():
        pytest.skip("needs /proc, to see what still runs")
    folder = tmp_path_factory.mktemp("faults")
    moody = Path(__file__).with_name("moody.c").read_text()
    kernels = [write_kernel(folder, "steady"), write_kernel(folder, "moody", text=moody)]
    with Sshd(folder / "server", options=["MaxStartups 100"]) as server:
        with Rig(folder, server, kernels) as first:
            first.add("first")
            first.start().finish(0, patience_s=1800)
            facts = first.run().devices["first"].facts
        yield lambda: Rig(tmp_path_factory.mktemp("rig"), server, kernels, facts)


@pytest.fixture
def rig(new_rig):
    with new_rig() as rig:
        yield rig
