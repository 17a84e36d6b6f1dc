"""`orch model --plot` and `--html`. Plotting is slow to import, so only they import this."""

from collections.abc import Mapping
from pathlib import Path

from orchestrator.display.plots.files import save
from orchestrator.networks.models import Count
from orchestrator.networks.plots import network_figure
from orchestrator.networks.time_models import Measurement
from orchestrator.page.network import render_network_page
from orchestrator.schema.errors import OrchError
from orchestrator.system.files import write_atomically


def write_network_plot(path: Path, count: Count, measurement: Measurement | None) -> None:
    save(network_figure(count, measurement), path)


def write_network_page(
    path: Path, count: Count, failures: Mapping[str, str], measurement: Measurement | None
) -> None:
    page = render_network_page(count, failures, measurement)
    try:
        write_atomically(path, page.encode(errors="replace"))
    except OSError as error:
        raise OrchError(f"{path}: cannot write it ({error.strerror}). Check the disk.") from error
