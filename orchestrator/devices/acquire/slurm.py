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
_CLUSTER_VARIABLES = re.compile(r"SLURM_(CONF\w*|CLUSTERS|JWT)")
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
_LONGEST_POLL_S = 30.0
"""Every user's squeue is work for the one slurmctld."""
_WINDING_UP_S = 10.0


@contextmanager
def allocated(device: Device, wait: Wait, node: str | None) -> Iterator[Lease]:
    if missing := next((p for p in ("salloc", "srun", "squeue") if not shutil.which(p)), None):
        raise DeviceError(f"There is no {missing} here. {_INSTALL}")
    command = [*_outside_any_job(), "salloc", *_request(device, node), "/bin/sh", "-c", _HOLDER]
    with tempfile.TemporaryFile() as log, ExitStack() as in_the_end, guarded_group("HUP") as group:
        salloc = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, process_group=group
        )
        # After the SIGHUP, on which it takes a job that is still waiting out of the queue.
        in_the_end.callback(salloc.wait)
        in_the_end.callback(salloc.kill)
        in_the_end.callback(_let_go, salloc)
        job, node = _granted(salloc, lambda: os.pread(log.fileno(), 1 << 20, 0), wait)
        step = (*_outside_any_job(), "srun", f"--jobid={job}", *_STEP, "/bin/sh")
        reached = device.model_copy(update={"member": node, "command": step})
        try:
            yield Lease(reached, partial(_check, job, node, wait.timeout_s))
        finally:
            _let_go(salloc)


def _request(device: Device, node: str | None) -> list[str]:
    """Of an option that is given twice, the last holds."""
    names_memory = any(re.match(r"--mem($|=|-per)", word) for word in device.slurm_args)
    return [
        f"--job-name=orch-{device.name}",
        *([] if names_memory else ["--mem=0"]),
        *device.slurm_args,
        *([f"--nodelist={node}"] if node else []),
        "--nodes=1",
        "--exclusive",
    ]


def _outside_any_job() -> list[str]:
    """If orch is itself a job, that job's sizes must not pass for options."""
    if "SLURM_JOB_ID" not in os.environ:
        return []
    own = (n for n in os.environ if n.startswith("SLURM_") and not _CLUSTER_VARIABLES.fullmatch(n))
    return ["env", *(word for name in own for word in ("-u", name))]


def _granted(
    salloc: "subprocess.Popen[bytes]", said: Callable[[], bytes], wait: Wait
) -> tuple[str, str]:
    """The job's id, and its node."""
    what_for, next_poll = None, 0.0
    while True:
        has_ended, text = salloc.poll() is not None, said()
        if holding := re.search(rb"orch holds (\d+) (\S+)\n", text):
            return holding[1].decode(), holding[2].decode(errors="replace")
        if has_ended:
            cause = last_words(text.replace(b"salloc: ", b"").replace(b"error: ", b""))
            raise DeviceError(f"Slurm gave no node ({cause}). Check `slurm_args` against sinfo.")
        queued = re.search(rb"Pending job allocation (\d+)", text)
        if queued and (now := time.monotonic()) >= next_poll:
            job = queued[1].decode()
            state, reason = _state(job, wait.timeout_s)
            why = reason if state == "PENDING" and reason != "None" else state.lower()
            what_for = f"in Slurm's queue as job {job}" + (f" ({why})" if why else "")
            next_poll = now + min(1 + (now - wait.began) / 10, _LONGEST_POLL_S)
        wait.pause(_TICK_S, what_for)


def _state(job: str, timeout_s: float) -> tuple[str, str]:
    """And its reason. Both are empty if Slurm does not say."""
    question = ["squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T %r"]
    with suppress(DeviceError):
        state, _, reason = last_words(ask(question, timeout_s, _INSTALL).stdout).partition(" ")
        return state, reason
    return "", ""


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
