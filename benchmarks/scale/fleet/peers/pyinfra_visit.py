"""A pyinfra deploy. `force` spares it the facts that it would gather about each file."""

import os
from pathlib import Path

from pyinfra import host
from pyinfra.operations import files, server

trial = os.environ["FLEET_TRIAL"]
work = f"{trial}/work/{host.name}"
server.shell([f"workdir={work}; mkdir -p {work}\n{os.environ['FLEET_PROBE']}"])
for path in sorted(Path(os.environ["FLEET_PAYLOAD"]).iterdir()):
    files.put(str(path), f"{work}/{path.name}", force=True, create_remote_dir=False)
server.shell([f"cd {work} && chmod +x *.exe && sh sample.sh >out.jsonl"])
files.get(f"{work}/out.jsonl", f"{trial}/fetched/{host.name}.jsonl", force=True)
