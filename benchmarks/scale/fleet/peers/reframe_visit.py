"""One ReFrame test for all executables, which costs it less than a test for each."""

import os
import shlex
import shutil

import reframe as rfm
import reframe.utility.sanity as sn
from reframe.core.builtins import run_after, sanity_function


@rfm.simple_test
class Visit(rfm.RunOnlyRegressionTest):
    valid_systems = ["*"]
    valid_prog_environs = ["*"]
    sourcesdir = os.environ["FLEET_PAYLOAD"]
    prerun_cmds = [f"workdir=. sh -c {shlex.quote(os.environ['FLEET_PROBE'])} >probe.txt"]
    executable = "sh sample.sh"

    @sanity_function
    def has_times(self):
        return sn.assert_found("batch_ns", self.stdout)

    @run_after("sanity")
    def keep(self):
        target = f"{os.environ['FLEET_TRIAL']}/fetched/{self.current_partition.name}.jsonl"
        shutil.copy(f"{self.stagedir}/{self.stdout.evaluate()}", target)
