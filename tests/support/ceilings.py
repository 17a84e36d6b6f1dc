"""Spares loopback devices, which are all one machine, a calibration each."""

from orchestrator.ceilings.memory import remember


def share_ceilings(record, names):
    """Remembers under each of `names` the ceilings that were measured for `record`."""
    for name in names:
        remember(name, record.facts, (record.ceilings,))
