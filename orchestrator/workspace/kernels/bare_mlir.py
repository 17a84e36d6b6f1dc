"""A bare `.mlir` file as a kernel: what a manifest would say is read from its function."""

import re
from pathlib import Path

from orchestrator.mlir.body import role_of, work_of
from orchestrator.mlir.text import Function, functions_in
from orchestrator.schema.base import DTYPE_BYTES, DType, Params, is_float
from orchestrator.schema.errors import InputError
from orchestrator.schema.kernel import RETURNED, Buffer, Kernel, Role, Scalar, Signature, Source
from orchestrator.workspace.kernels.arguments import check_limits
from orchestrator.workspace.kernels.sources import MAX_SOURCE_BYTES
from orchestrator.workspace.text import read_text
from orchestrator.workspace.words import check_identifier, check_name
from orchestrator.workspace.yaml.node import Node, quote

FLOAT_ARGUMENT = 1.5

_SHAPED = re.compile(r"(?:tensor|memref)<((?:[1-9]\d{0,18}x)*)(\w+)>")
_DTYPES: dict[str, DType] = {dtype: dtype for dtype in DTYPE_BYTES if dtype != "u8"} | {"ui8": "u8"}


class MlirFile:
    def __init__(self, path: Path) -> None:
        text = read_text(path, MAX_SOURCE_BYTES)
        try:
            function = _entry_point(text, path)
        except ValueError as error:
            raise InputError(f"{path}:{error}: a bracket is never closed. Close it.") from None
        at = Node("", path, function.line, f"@{function.name}")
        signature = _signature(function, at)
        first = [arg.dtype for arg in (*signature.buffers, *signature.args)]
        self.params: Params = {}
        self.dtypes: tuple[DType, ...] = (first[0] if first else signature.returns or "f32",)
        self._kernel = Kernel(
            name=check_name(path.stem, at),
            origin=str(path),
            params={},
            dtype=self.dtypes[0],
            signature=signature,
            source=Source(language="mlir", path=str(path), text=text),
            work=work_of(function.body),
        )

    def kernel(self, params: Params, dtype: DType) -> Kernel:
        return self._kernel


def _entry_point(text: str, path: Path) -> Function:
    if placeholder := re.search(r"^(?:(?!//).)*?\$\{", text, re.MULTILINE):
        raise Node("", path, text.count("\n", 0, placeholder.end()) + 1).error(
            "${...} takes its value from a kernel.yaml. Name the folder that holds one."
        )
    functions = list(functions_in(text))
    public = [function for function in functions if function.is_public]
    called = {name for each in functions for name in re.findall(r"@([\w$.]+)", each.body)}
    named = [function for function in public if function.name == path.stem]
    choices = named or [function for function in public if function.name not in called]
    if len(choices) == 1:
        return choices[0]
    if not choices:
        raise InputError(f"{path}:1: found no public func.func with a body. Add one to measure.")
    raise InputError(
        f"{path}:{choices[1].line}: there are several functions: "
        f"{', '.join(function.name for function in choices)}. Name the file after the one to "
        "measure, or write a kernel.yaml with 'function'."
    )


def _signature(function: Function, at: Node) -> Signature:
    args: list[Buffer | Scalar] = []
    for index, (value, kind) in enumerate(function.arguments):
        name = _free_name(value.removeprefix("%"), f"arg{index}", args)
        if kind in _DTYPES and is_float(_DTYPES[kind]):
            args.append(Scalar(name=name, dtype=_DTYPES[kind], value=FLOAT_ARGUMENT))
        elif kind in _DTYPES or kind == "index":
            raise at.error(f"{value} may be a size or an index. Give its value in a kernel.yaml.")
        else:
            role = role_of(value, function.body) if kind.startswith("memref") else "in"
            args.append(_buffer(name, kind, role, at))
        check_limits(args, at)
    shaped = [kind for kind in function.results if kind not in _DTYPES]
    scalars = [_DTYPES[kind] for kind in function.results if kind in _DTYPES]
    if list(function.results[: len(shaped)]) != shaped or len(scalars) > 1:
        raise at.error("a kernel can return one scalar, after its tensors. Change the results.")
    for index, kind in enumerate(shaped):
        name = "result" if len(shaped) == 1 else f"result{index}"
        args.append(_buffer(_free_name(name, name, args), kind, "result", at))
        check_limits(args, at)
    signature = Signature(
        function=check_identifier(function.name, at),
        args=tuple(args),
        returns=scalars[0] if scalars else None,
    )
    if {buffer.role for buffer in signature.buffers} == {"in"} and not scalars:
        raise at.error("it returns and writes nothing, so nothing could be checked. Add an output.")
    return signature


def _free_name(name: str, fallback: str, args: list[Buffer | Scalar]) -> str:
    name = name if name.isascii() and name.isidentifier() else fallback
    while name in (RETURNED, *(arg.name for arg in args)):
        name += "_"
    return name


def _buffer(name: str, kind: str, role: Role, at: Node) -> Buffer:
    if "?" in kind or "*" in kind:
        raise at.error(
            f"{quote(kind)} has no static shape. Write the sizes in, or use ${{N}} for them and "
            "give N in a kernel.yaml."
        )
    shaped = _SHAPED.fullmatch("".join(kind.split()))
    if not shaped or shaped[2] not in _DTYPES:
        raise at.error(
            f"{quote(kind)} cannot be passed or returned. Use a tensor or a memref with no layout, "
            f"of {', '.join(_DTYPES)}."
        )
    shape = tuple(int(size) for size in shaped[1].split("x")[:-1])
    return Buffer(name=name, dtype=_DTYPES[shaped[2]], shape=shape, role=role)
