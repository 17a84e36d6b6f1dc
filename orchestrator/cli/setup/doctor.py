"""`orch doctor`."""

import typer

from orchestrator.cli import options
from orchestrator.cli.console import show, watching


def doctor(
    hosts: options.Hosts = None,
    devices: options.Devices = None,
    llvms: options.Llvms = None,
    timeout: options.Timeout = None,
    results: options.Results = options.DEFAULT_RESULTS,
    format: options.FormatOption = "table",
) -> None:
    """Check this machine and every device, and print each problem with its fix."""
    from orchestrator.doctor.findings import render_checkups
    from orchestrator.doctor.lab import check_lab

    request = options.request_of(
        hosts=hosts, devices=devices, llvms=llvms, timeout_s=timeout, results=results
    )
    with watching() as listen:
        checkups = check_lab(request, listen)
    show(render_checkups(checkups, format))
    if any(finding.state == "problem" for each in checkups for finding in each.findings):
        raise typer.Exit(1)
