"""Prints a command's CPU seconds and peak megabytes. A child's peak starts from its parent's
size, so the parent has to be as small as this."""

import resource
import subprocess
import sys

if status := subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode:
    sys.exit(status)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
unit_bytes = 1 if sys.platform == "darwin" else 1024
print(used.ru_utime + used.ru_stime, used.ru_maxrss * unit_bytes / 1e6)
