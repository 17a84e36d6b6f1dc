import os

_settings = {
    "ssh_config_file": f"{os.environ['FLEET_TRIAL']}/ssh_config",
    "ssh_known_hosts_file": f"{os.environ['FLEET_TRIAL']}/known_hosts",
    "ssh_strict_host_key_checking": "yes",
    "ssh_allow_agent": False,
    "ssh_look_for_keys": False,
}
devices = [(name, _settings) for name in os.environ["FLEET_HOSTS"].split()]
