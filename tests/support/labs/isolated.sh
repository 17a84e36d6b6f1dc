#!/bin/sh
# Runs a command with a network, a process table and mounts of its own. Slurm and adbd listen on
# every address, and all that they start ends with the command.
[ "$(id -u)" = 0 ] || { echo "Slurm and the stand-in phone need root: sudo make lab-test" >&2; exit 2; }
export ORCH_TEST_ISOLATED=1
# Slurm resolves no name on a machine whose only address is 127.0.0.1.
exec unshare --net --pid --fork --kill-child --mount-proc /bin/sh -ec '
ip link set lo up
ip address add 127.0.0.2/8 dev lo
"$@"
exit' isolated "$@"
