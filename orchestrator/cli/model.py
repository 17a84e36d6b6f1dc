"""`orch model`."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import options
from orchestrator.cli.console import say, watching
from orchestrator.errors import InputError

_LARGEST_SIZE = 10_000_000


class Counting(StrEnum):
    fused = "fused"
    conv_fc = "conv-fc"
    all = "all"


Source = Annotated[
    str,
    typer.Argument(
        metavar="FILE.onnx|NAME", help="An ONNX file, or mobilenet_v2, resnet18, resnet50 or vgg16."
    ),
]
CountOption = Annotated[
    Counting,
    typer.Option(
        "--count",
        help="fused: convolutions, fully connected layers and residual adds. "
        "conv-fc: without the adds. all: every operator.",
    ),
]
DTypeOption = Annotated[
    str | None,
    typer.Option("--dtype", metavar="f32|f16|i8", help="What if every tensor had this type."),
]
Batch = Annotated[
    str | None,
    typer.Option(
        "--batch", metavar="N", help="What if the batch were N. Default: the file's, or 1."
    ),
]
Resolution = Annotated[
    str | None,
    typer.Option("--resolution", metavar="N|HxW", help="What if the image had this size."),
]
Dims = Annotated[
    list[str] | None,
    typer.Option("--dim", metavar="NAME=SIZE", help="Set a symbolic dimension. Repeatable."),
]
Profiles = Annotated[
    list[str] | None,
    typer.Option(
        "--profile",
        metavar="NAME",
        help="Predict for a profile, such as raspberry-pi-5. Repeatable.",
    ),
]
Hosts = Annotated[
    Path | None,
    typer.Option(
        "--hosts", metavar="FILE", help="Predict with this inventory's measured ceilings."
    ),
]
Plot = Annotated[
    Path | None,
    typer.Option("--plot", metavar="FILE", help="Draw traffic and rooflines, as .svg or .png."),
]


def model(
    source: Source,
    count: CountOption = Counting.fused,
    dtype: DTypeOption = None,
    batch: Batch = None,
    resolution: Resolution = None,
    dims: Dims = None,
    profiles: Profiles = None,
    hosts: Hosts = None,
    devices: options.Devices = None,
    timeout: options.Timeout = None,
    plot: Plot = None,
    format: options.FormatOption = options.Format.table,
) -> None:
    """Count a network's work and memory traffic, and predict its time layer by layer."""
    from orchestrator.pipeline.model import count_model
    from orchestrator.report.network import render_count
    from orchestrator.report.plots.files import check_plot_path, save
    from orchestrator.schema.network import WhatIf

    types = options.parse_dtypes(None if dtype is None else [dtype])
    if len(types) > 1:
        raise InputError(f"--dtype {dtype}: a model is counted in one type at a time. Give one.")
    what_if = WhatIf(
        dtype=types[0] if types else None,
        batch=None if batch is None else _size(batch, f"--batch {batch}"),
        resolution=None if resolution is None else _resolution(resolution),
        dims=dict(map(_dim, dims or ())),
    )
    if plot:
        check_plot_path(plot)
    with watching() as listen:
        counted, failures = count_model(
            source, what_if, count.value, profiles or (), hosts, devices or (), timeout, listen
        )
    print(render_count(counted, format, failures))

    if plot:
        from orchestrator.report.plots.network import network_figure

        save(network_figure(counted), plot)
        hint = "" if counted.machines else " For the roofline too, add --profile or --hosts."
        say(f"Drew {plot}.{hint}")
    for device, message in failures.items():
        say(f"error: {device}: {message.removeprefix(f'{device}: ')}")
    if failures:
        raise typer.Exit(1)


def _resolution(text: str) -> tuple[int, int]:
    sides = re.split("[xX×]", text, maxsplit=1)
    option = f"--resolution {text}"
    return _size(sides[0], option), _size(sides[-1], option)


def _dim(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name:
        raise InputError(f"--dim {text}: give a name and a size, as in --dim sequence_length=128.")
    return name, _size(size, f"--dim {text}", least=0)


def _size(text: str, option: str, least: int = 1) -> int:
    if re.fullmatch(r"\s*[0-9]{1,9}\s*", text) and least <= int(text) <= _LARGEST_SIZE:
        return int(text)
    raise InputError(f"{option}: a size is a whole number from {least} to {_LARGEST_SIZE:,}.")
