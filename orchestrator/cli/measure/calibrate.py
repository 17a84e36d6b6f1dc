"""`orch calibrate`."""

import typer

from orchestrator.cli import options
from orchestrator.cli.console import say_failures, show, watching


def calibrate(
    hosts: options.Hosts = None,
    devices: options.Devices = None,
    format: options.FormatOption = "table",
    timeout: options.Timeout = None,
) -> None:
    """Measure each device's peaks and bandwidths, and remember them for its roofline."""
    from orchestrator.ceilings.calibrate import calibrate as measure
    from orchestrator.ceilings.table import render_ceilings

    with watching() as listen:
        ceilings, failures = measure(options.request_of(hosts, devices, timeout_s=timeout), listen)
    if text := render_ceilings(ceilings, failures, format):
        show(text)
    say_failures(failures)
    raise typer.Exit(1 if failures else 0)
