"""A real Slurm cluster on loopback: munge, slurmctld, and a slurmd for each of three nodes.

All are this machine under their own host names. The sensors of `odd` give it another clock.
"""

import os
import socket

from tests.support.board import this_cpu_board
from tests.support.labs.daemons import Daemons
from tests.support.ssh.sshd import HOST, free_port

NODES = ("n1", "n2", "odd")
PROGRAMS = ("munged", "slurmctld", "slurmd", "salloc", "srun", "squeue", "scontrol")
_CONFIG = """\
ClusterName=orch
SlurmctldHost={controller}({host})
SlurmctldPort={port}
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/spool-%n
SlurmdParameters=config_overrides
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
TaskProlog={folder}/prolog
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
KillWait=2
ReturnToService=2
{nodes}
PartitionName=arm Nodes=n1,n2 Default=YES
PartitionName=mixed Nodes=n1,odd
PartitionName=crowded Nodes=odd OverSubscribe=FORCE:4
PartitionName=urgent Nodes=n1,n2 PriorityTier=10
"""


class Cluster(Daemons):
    def __enter__(self):
        folder = self.folder
        self._configure()
        (key := folder / "munge.key").touch(0o600)
        key.write_bytes(os.urandom(128))
        files = (f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed"))
        self.start("munged", "munged", "-F", "-f", f"--socket={folder}/munge.socket", *files)
        self.wait_until((folder / "munge.socket").exists, "munged listens")
        self.start("slurmctld", "slurmctld", "-D", "-i")
        for node in NODES:
            named = 'hostname "$0" && exec slurmd -D -N "$0"'
            self.start(node, "unshare", "--uts", "sh", "-c", named, node)
        self.wait_until_idle()
        return self

    def jobs(self, *options):
        """Those that wait or run, each as its id, name and state."""
        lines = self.ask("squeue", "-h", "-o", "%i %j %T", *options).splitlines()
        return [tuple(line.split()) for line in lines]

    def occupy(self, *options, state="RUNNING"):
        """Another user's job, which lasts until it is cancelled."""
        job = self.ask("sbatch", "--parsable", "-o/dev/null", *options, "--wrap=exec sleep 3000")
        self.wait_until(lambda: (job, "wrap", state) in self.jobs(), f"the other job is {state}")
        return job

    def wait_until_idle(self):
        def states():
            return set(self.ask("sinfo", "-h", "-o", "%T", check=False).split())

        self.wait_until(lambda: states() == {"idle"} and not self.jobs(), "an idle cluster")

    def _configure(self):
        folder, cores = self.folder, os.cpu_count()
        for node in NODES:
            board = this_cpu_board(folder / node)
            board.for_each_core("cpufreq/cpuinfo_max_freq", 3000000 if node == "odd" else 2400000)
        prolog = folder / "prolog"
        prolog.write_text(f'#!/bin/sh\necho "export ORCH_SYSROOT={folder}/$SLURMD_NODENAME/root"\n')
        prolog.chmod(0o755)
        nodes = (
            f"NodeName={node} NodeAddr={HOST} Port={free_port()} CPUs={cores} RealMemory=1000"
            for node in NODES
        )
        controller = socket.gethostname().partition(".")[0]
        (folder / "slurm.conf").write_text(
            _CONFIG.format(
                controller=controller,
                host=HOST,
                port=free_port(),
                folder=folder,
                nodes="\n".join(nodes),
            )
        )
        path = f"{os.environ['PATH']}:/usr/sbin"
        self.environment = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": path}
