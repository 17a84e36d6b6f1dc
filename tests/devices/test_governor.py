"""A governor that the inventory asks for holds during the run, and is put back however it ends."""

import os
import signal

import pytest


@pytest.fixture(autouse=True)
def _asking_for_performance(lab):
    lab.board.for_each_core("cpufreq/scaling_governor", "ondemand")
    lab.configure(governor="performance", pin=False)


def test_it_holds_for_every_launch_and_is_put_back(lab):
    lab.run()
    assert set(lab.board.read("governors-seen").split()) == {"performance"}
    assert lab.board.governors() == {"ondemand"}


def test_it_is_put_back_after_a_kernel_crashes(lab):
    crash = lab.board.command("crash", 'case "$*" in *--token*) kill -SEGV $$ ;; esac; exec "$@"')
    lab.configure(governor="performance", launcher=[str(crash)])
    _, result = lab.run(status=1)
    assert (result.status, result.health[0].governor) == ("crashed", "performance")
    assert lab.board.governors() == {"ondemand"}


@pytest.mark.parametrize(
    ("victim", "how"),
    [
        ("controller", signal.SIGTERM),
        ("controller", signal.SIGKILL),
        ("conductor", signal.SIGTERM),
        ("conductor", signal.SIGKILL),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_it_is_put_back_after_a_signal(lab, victim, how):
    controller, conductor = lab.start_held()
    assert lab.board.governors() == {"performance"}
    os.kill(conductor if victim == "conductor" else controller.pid, how)
    lab.wait_for(lambda: lab.board.governors() == {"ondemand"})


def test_one_that_cannot_be_set_is_named_in_the_row(lab):
    for file in lab.board.root.glob("sys/devices/system/cpu/*/cpufreq/scaling_governor"):
        # Readable, and not writable even for root.
        file.unlink()
        file.symlink_to("/proc/sys/kernel/ostype")
    ran, _ = lab.run()
    assert "'performance' was not set: it takes root" in " ".join(ran.rows[0]["warnings"])
