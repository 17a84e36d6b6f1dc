"""One whole node from Slurm. salloc holds it, and each shell is a step that srun starts."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from orchestrator.devices.acquire.lease import Lease, Wait
from orchestrator.devices.transport.framing import last_words
from orchestrator.schema.errors import DeviceError, RevokedError
from orchestrator.schema.inventory import Device
from orchestrator.system.process import ask, guarded_group

_INSTALL = "Run orch where Slurm's commands work, such as on a login node."
# salloc ends the job when this ends, and that is at the latest when orch's end of the pipe closes.
_HOLDER = 'echo "orch holds $SLURM_JOB_ID $SLURM_JOB_NODELIST"; read _; exit 0'
_STEP = ("--nodes=1", "--ntasks=1", "--overlap", "--cpu-bind=none", "--mpi=none", "--chdir=/")
_ENDINGS = {
    "TIMEOUT": "reached its time limit, which --time in `slurm_args` sets",
    "DEADLINE": "reached its deadline",
    "PREEMPTED": "was pre-empted",
    "SUSPENDED": "was suspended in favour of another",
    "CANCELLED": "was cancelled",
    "NODE_FAIL": "lost its node",
    "OUT_OF_MEMORY": "ran out of memory",
}
_TICK_S = 0.1
_AT_ONCE_S = 2.0
"""A free node comes within this, and no wait is shown."""
_LONGEST_POLL_S = 30.0
"""Every user's squeue is work for the one slurmctld."""
_WINDING_UP_S = 10.0


@contextmanager
def allocated(device: Device, wait: Wait, node: str | None) -> Iterator[Lease]:
    if missing := next((p for p in ("salloc", "srun", "squeue") if not shutil.which(p)), None):
        raise DeviceError(f"There is no {missing} here. {_INSTALL}")
    command = [
        *_without_stray_options(),
        "salloc",
        *_request(device, node),
        "/bin/sh",
        "-c",
        _HOLDER,
    ]
    with tempfile.TemporaryFile() as log, ExitStack() as in_the_end, guarded_group("HUP") as group:
        salloc = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, process_group=group
        )
        # After the SIGHUP, on which it takes a job that is still waiting out of the queue.
        in_the_end.callback(salloc.wait)
        in_the_end.callback(salloc.kill)
        in_the_end.callback(_let_go, salloc)
        job, node = _granted(salloc, lambda: os.pread(log.fileno(), 1 << 20, 0), wait)
        step = (*_without_stray_options(), "srun", f"--jobid={job}", *_STEP, "/bin/sh")
        reached = device.model_copy(update={"member": node, "command": step})
        try:
            _refuse_if_shared(job, node, wait.timeout_s)
            yield Lease(reached, partial(_check, job, node, wait.timeout_s))
        finally:
            _let_go(salloc)


def _request(device: Device, node: str | None) -> list[str]:
    """Returns salloc's options. Of an option that is given twice, the last holds."""
    names_memory = any(re.match(r"--mem($|=|-per)", word) for word in device.slurm_args)
    return [
        f"--job-name=orch-{device.name}",
        *([] if names_memory else ["--mem=0"]),
        *device.slurm_args,
        *([f"--nodelist={node}"] if node else []),
        "--nodes=1",
        "--exclusive",
    ]


def _without_stray_options() -> list[str]:
    """Returns an `env` command that hides options meant for other work from Slurm's commands,
    such as the sizes of a job that orch itself is part of."""
    stray = "SRUN_|SQUEUE_"
    if "SLURM_JOB_ID" in os.environ:
        stray += "|SLURM_(?!CONF|CLUSTERS|JWT)"
    return ["env", *(w for name in os.environ if re.match(stray, name) for w in ("-u", name))]


def _granted(
    salloc: "subprocess.Popen[bytes]", said: Callable[[], bytes], wait: Wait
) -> tuple[str, str]:
    """Waits for the allocation, and returns the job's id and its node."""
    what_for, next_poll = None, wait.began + _AT_ONCE_S
    while True:
        has_ended, text = salloc.poll() is not None, said()
        if holding := re.search(rb"orch holds (\d+) (\S+)\n", text):
            return holding[1].decode(), holding[2].decode(errors="replace")
        if has_ended:
            cause = last_words(text.replace(b"salloc: ", b"").replace(b"error: ", b""))
            raise DeviceError(f"Slurm gave no node ({cause}). Check `slurm_args` against sinfo.")
        queued = re.search(rb"(?:Pending|Granted) job allocation (\d+)", text)
        if (now := time.monotonic()) >= next_poll:
            what_for = _stage(queued[1].decode(), wait.timeout_s) if queued else "for Slurm"
            next_poll = now + min(1 + (now - wait.began) / 10, _LONGEST_POLL_S)
        wait.pause(_TICK_S, what_for)


def _stage(job: str, timeout_s: float) -> str:
    state, reason = _state(job, timeout_s)
    if state in ("RUNNING", "CONFIGURING"):
        return f"for the node of Slurm's job {job} to be ready"
    return f"in Slurm's queue as job {job}" + (f" ({reason})" if reason not in ("None", "") else "")


def _state(job: str, timeout_s: float) -> tuple[str, str]:
    """Returns a job's state and the reason for it. Both are empty if Slurm does not say."""
    answer = _squeue(timeout_s, "--states=all", f"--jobs={job}", "--format=%T %r")
    state, _, reason = answer.partition(" ")
    return state, reason


def _squeue(timeout_s: float, *options: str) -> str:
    with suppress(DeviceError):
        return last_words(
            ask([*_without_stray_options(), "squeue", "-h", *options], timeout_s, _INSTALL).stdout
        )
    return ""


def _refuse_if_shared(job: str, node: str, timeout_s: float) -> None:
    running = _squeue(timeout_s, "--all", "--states=running", f"--nodelist={node}", "--format=%A")
    if others := [each for each in running.split("; ") if each not in (job, "")]:
        raise DeviceError(
            f"Slurm gave {node} while job {others[0]} runs there, as a partition with "
            "OverSubscribe=FORCE does. Name another partition in `slurm_args`."
        )


def _check(job: str, node: str, timeout_s: float) -> None:
    give_up = time.monotonic() + _WINDING_UP_S
    while (state := _state(job, timeout_s)[0]) == "COMPLETING" and time.monotonic() < give_up:
        time.sleep(0.5)
    if state not in ("RUNNING", ""):
        raise RevokedError(f"Slurm's job {job} on {node} {_ENDINGS.get(state, 'was ended')}.")


def _let_go(salloc: "subprocess.Popen[bytes]") -> None:
    assert salloc.stdin
    salloc.stdin.close()
    with suppress(subprocess.TimeoutExpired):
        salloc.wait(_WINDING_UP_S)
