"""The options that several commands share."""

import math
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from orchestrator.schema.base import DTYPE_BYTES, DType
from orchestrator.schema.errors import InputError, suggest

if TYPE_CHECKING:
    from orchestrator.schema.results import Request


class Format(StrEnum):
    table = "table"
    markdown = "markdown"
    csv = "csv"
    json = "json"


def _seconds(value: float | None) -> float | None:
    if value is not None and not 0 < value <= 86_400:
        raise typer.BadParameter("give a number of seconds above 0 and up to 86400.")
    return value


DEFAULT_RESULTS = Path("results")

FormatOption = Annotated[Format, typer.Option("--format", help="How to print the table.")]
Results = Annotated[Path, typer.Option("--results", metavar="DIR", help="The folder of runs.")]
Hosts = Annotated[
    Path | None,
    typer.Option("--hosts", metavar="FILE", help="The inventory. Default: this machine alone."),
]
Devices = Annotated[
    list[str] | None,
    typer.Option("--device", "-d", metavar="NAME", help="Only this device. Repeatable."),
]
Kernels = Annotated[
    list[str] | None,
    typer.Option(
        "--kernel",
        "-k",
        metavar="KERNEL",
        help="A bundled name, a kernel folder, an .mlir file, or 'all'. Repeatable.",
    ),
]
Variants = Annotated[
    list[str] | None,
    typer.Option("--variant", metavar="NAME", help="Only this variant. Repeatable."),
]
ParamSweeps = Annotated[
    list[str] | None,
    typer.Option("--param", metavar="N=1024,4096", help="Set or sweep a parameter. Repeatable."),
]
DTypes = Annotated[
    list[str] | None,
    typer.Option("--dtype", metavar="f32,f16,i8", help="Element types, of kernels with several."),
]
Llvms = Annotated[
    list[str] | None,
    typer.Option(
        "--llvm",
        metavar="[NAME=]VERSION|DIR",
        help="A version to download, an installed LLVM's folder, or 'system'. Default: 17.0.6.",
    ),
]
Baseline = Annotated[
    str | None,
    typer.Option("--baseline", metavar="NAME", help="What speed-ups are over. Default: opt0_llc0."),
]
ProfileName = Annotated[
    str | None,
    typer.Option("--profile", metavar="NAME", help="A profile, such as raspberry-pi-5, or a file."),
]
Timeout = Annotated[
    float | None,
    typer.Option(
        "--timeout",
        metavar="SECONDS",
        callback=_seconds,
        help="The longest wait for any one thing on a device. Default: 30, and 300 for its lock.",
    ),
]
Budget = Annotated[
    float | None,
    typer.Option(
        "--budget",
        metavar="SECONDS",
        callback=_seconds,
        help="Sampling time for each variant, unless its intervals are tight sooner. Default: 0.6.",
    ),
]


def request_of(
    hosts: Path | None,
    devices: list[str] | None = None,
    kernels: list[str] | None = None,
    variants: list[str] | None = None,
    params: list[str] | None = None,
    dtypes: list[str] | None = None,
    llvms: list[str] | None = None,
    baseline: str | None = None,
    budget_s: float | None = None,
) -> "Request":
    from orchestrator.schema.results import Request

    return Request(
        hosts=str(hosts) if hosts else None,
        devices=tuple(devices or ()),
        kernels=tuple(kernels or ()),
        variants=tuple(variants or ()),
        params=parse_params(params),
        dtypes=parse_dtypes(dtypes),
        llvm=tuple(llvms or ()),
        baseline=baseline or Request().baseline,
        budget_s=budget_s,
    )


def parse_params(texts: list[str] | None) -> dict[str, tuple[int | float, ...]]:
    sweeps: dict[str, tuple[int | float, ...]] = {}
    for text in texts or ():
        name, equals, values = (part.strip() for part in text.partition("="))
        if not (name and equals and values):
            raise InputError(f"--param {text}: give a name and values, as in --param N=1024,4096.")
        numbers = [_number(value, text) for value in values.split(",")]
        sweeps[name] = tuple(dict.fromkeys([*sweeps.get(name, ()), *numbers]))
    return sweeps


def parse_dtypes(texts: list[str] | None) -> tuple[DType, ...]:
    names = [name.strip().lower() for text in texts or () for name in text.split(",")]
    for name in names:
        if name not in DTYPE_BYTES:
            raise InputError(f"--dtype {name}: no such type. {suggest(name, DTYPE_BYTES)}")
    return cast(tuple[DType, ...], tuple(dict.fromkeys(names)))


def _number(text: str, option: str) -> int | float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"--param {option}: '{text}' is not a number. Write it like 4096 or 0.5.")
    return int(number) if number.is_integer() else number
