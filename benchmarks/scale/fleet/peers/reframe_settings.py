"""A partition for each device, on ReFrame's SSH scheduler, with shared connections."""

import os

_trial = os.environ["FLEET_TRIAL"]
_options = [
    f"-F {_trial}/ssh_config",
    f"-o ControlMaster=auto -o ControlPersist=10 -o ControlPath={_trial}/%n.sock",
]
site_configuration = {
    "systems": [
        {
            "name": "lab",
            "hostnames": [".*"],
            "partitions": [
                {
                    "name": host,
                    "scheduler": "ssh",
                    "launcher": "local",
                    "environs": ["builtin"],
                    "access": _options,
                    "sched_options": {"ssh_hosts": [host]},
                }
                for host in os.environ["FLEET_HOSTS"].split()
            ],
        }
    ],
}
