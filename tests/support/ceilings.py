"""Spares loopback devices, which are all one machine, a calibration each."""

import json

from orchestrator.ceilings.memory import remember
from tests.support import synthetic


def scaled(ceilings, peak, bandwidth):
    plain = ceilings.model_dump()
    plain["peak_macs_per_s"]["f32"]["value"] *= peak
    for level in plain["levels"]:
        for figure in level["bytes_per_s"].values():
            figure["value"] *= bandwidth
    return type(ceilings).model_validate_json(json.dumps(plain))


def spare_calibration(name, facts):
    """Remembers synthetic ceilings that no kernel beats: beaten ones would be measured again."""
    ceilings = scaled(synthetic.ceilings(), peak=1e3, bandwidth=1e3)
    remember(name, facts, (ceilings,))
    return ceilings
