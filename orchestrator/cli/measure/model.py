"""`orch model`."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer

from orchestrator.cli import options
from orchestrator.cli.console import say, say_failures, show, watching
from orchestrator.cli.options import Texts, option
from orchestrator.schema.errors import InputError

if TYPE_CHECKING:
    from orchestrator.model_report.times import Measurement
    from orchestrator.model_report.whole import Whole
    from orchestrator.networks.models import Convention, Count, WhatIf
    from orchestrator.schema.request import Request
    from orchestrator.schema.results import Run

_LARGEST_SIZE = 10_000_000


Source = Annotated[
    str,
    typer.Argument(
        metavar="FILE.onnx|NAME", help="An ONNX file, or mobilenet_v2, resnet18, resnet50 or vgg16."
    ),
]
CountOption = Annotated[
    Literal["fused", "conv-fc", "all"],
    option(
        "--count",
        "fused: convolutions, fully connected layers and residual adds. "
        "conv-fc: without the adds. all: every operator.",
    ),
]
DTypeOption = Annotated[
    str | None, option("--dtype f32|f16|i8", "What if every tensor had this type. Not with --run.")
]
Batch = Annotated[
    str | None, option("--batch N", "What if the batch were N. Default: the file's, or 1.")
]
Resolution = Annotated[str | None, option("--resolution N|HxW", "What if the image had this size.")]
Dims = Annotated[Texts, option("--dim NAME=SIZE", "Set a symbolic dimension. Repeatable.")]
Profiles = Annotated[
    Texts, option("--profile NAME", "Predict for a profile, such as raspberry-pi-5. Repeatable.")
]
Hosts = Annotated[
    Path | None, option("--hosts FILE", "Predict for this inventory's devices, or measure on them.")
]
Plot = Annotated[Path | None, option("--plot FILE", "Draw traffic and rooflines, as .svg or .png.")]
Html = Annotated[Path | None, option("--html FILE", "Also write the tables and plots as one page.")]
Measure = Annotated[
    bool,
    option("--measure", "Also time each distinct layer alone or, with --run, inside the model."),
]
Variants = Annotated[Texts, option("--variant NAME", "Measure this one. Default: opt3_llc3.")]
Resume = Annotated[
    str | None, option("RUN", "Measure only the layers that this run has no time for.")
]


def model(
    source: Source,
    count: CountOption = "fused",
    dtype: DTypeOption = None,
    batch: Batch = None,
    resolution: Resolution = None,
    dims: Dims = None,
    profiles: Profiles = None,
    hosts: Hosts = None,
    devices: options.Devices = None,
    measure: Measure = False,
    run_whole: Annotated[
        bool, option("--run", "Time the whole model on every device, under each engine.")
    ] = False,
    engines: Annotated[
        Texts, option("--engine mlir,iree,onnxruntime", "With --run. Default: all three.")
    ] = None,
    threads: Annotated[Texts, option("--threads 1,2,4", "With --run. Default: 1.")] = None,
    inputs: options.Inputs = None,
    variants: Variants = None,
    llvms: options.Llvms = None,
    tuned: options.Tuned = False,
    tuned_file: options.TunedFile = None,
    budget: options.Budget = None,
    timeout: options.Timeout = None,
    resume: Resume = None,
    results: options.Results = options.DEFAULT_RESULTS,
    plot: Plot = None,
    html: Html = None,
    format: options.FormatOption = "table",
) -> None:
    """Count a model's work and traffic, predict it, and measure it whole or layer by layer."""
    from orchestrator.model_report.count import count_model
    from orchestrator.model_report.tables.layers import render_count

    what_if = _what_if(dtype, batch, resolution, dims)
    for name, value in {
        "variant": variants,
        "llvm": llvms,
        "budget": budget,
        "tuned": tuned,
    }.items():
        if value and not (measure or resume or run_whole):
            raise InputError(f"--{name} is for measuring the layers. Add --measure.")
    for name, value in {"engine": engines, "threads": threads}.items():
        if value and not run_whole:
            raise InputError(f"--{name} is for timing the whole model. Add --run.")
    options.check_files(plot, html)
    how = {"budget_s": budget, "timeout_s": timeout, "resume": resume, "results": results}
    how["tuned"] = options.tuned_file(tuned, tuned_file)
    how["inputs"] = inputs and str(inputs)
    request = options.request_of(hosts, devices, None, variants, None, None, llvms, threads, **how)
    if run_whole:
        names = [name.strip().lower() for text in engines or () for name in text.split(",")]
        _run_whole(
            (source, what_if, count, profiles or (), names, request), measure, format, plot, html
        )
    asked = (source, what_if, count, profiles or (), request)
    measurement = run = None
    with watching() as listen:
        if measure or resume:
            from orchestrator.model_report.measure import measure_model

            (counted, measurement, run), failures = measure_model(*asked, listen), dict[str, str]()
        else:
            counted, failures = count_model(*asked, listen)
    show(render_count(counted, format, failures, measurement))
    if run:
        _say_where(run)
    if not (run and run.interrupted):
        _write_files(plot, html, counted, failures, measurement)
    say_failures(failures)
    raise typer.Exit(run.exit_status if run else 1 if failures else 0)


def _run_whole(
    asked: tuple[str, "WhatIf", "Convention", Sequence[str], Sequence[str], "Request"],
    with_steps: bool,
    format: str,
    plot: Path | None,
    html: Path | None,
) -> NoReturn:
    from orchestrator.model_report.tables.whole import render_whole
    from orchestrator.model_report.whole import run_model

    with watching() as listen:
        whole = run_model(*asked, listen)
    show(render_whole(whole, format, with_steps))
    _say_where(whole.run)
    if not whole.run.interrupted:
        _write_files(plot, html, whole.count, {}, None, whole)
    raise typer.Exit(whole.run.exit_status)


def _say_where(run: "Run") -> None:
    say(f"Saved in {run.path}")
    if run.exit_status:
        say(f"To try the rest again, add: --resume {shlex.quote(str(run.path))}")


def _write_files(
    plot: Path | None,
    html: Path | None,
    counted: "Count",
    failures: dict[str, str],
    measurement: "Measurement | None",
    whole: "Whole | None" = None,
) -> None:
    if plot:
        from orchestrator.display.plots.files import save
        from orchestrator.model_report.plots import network_figure

        save(network_figure(counted, measurement), plot)
        hint = "" if counted.machines else " For the roofline too, add --profile or --hosts."
        say(f"Drew {plot}.{hint}")
    if html:
        from orchestrator.page.network import render_network_page
        from orchestrator.page.shell import save_page

        save_page(html, render_network_page(counted, failures, measurement, whole))
        say(f"Wrote {html}.")


def _what_if(
    dtype: str | None, batch: str | None, resolution: str | None, dims: list[str] | None
) -> "WhatIf":
    from orchestrator.networks.models import WhatIf

    types = options.parse_dtypes(None if dtype is None else [dtype])
    if len(types) > 1:
        raise InputError(f"--dtype {dtype}: a model is counted in one type at a time. Give one.")
    return WhatIf(
        dtype=types[0] if types else None,
        batch=None if batch is None else _size(batch, f"--batch {batch}"),
        resolution=None if resolution is None else _resolution(resolution),
        dims=dict(map(_dim, dims or ())),
    )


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
