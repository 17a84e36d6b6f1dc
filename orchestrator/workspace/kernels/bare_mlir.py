"""A bare `.mlir` file as a kernel: what a manifest would say is read from its function."""

import re
from pathlib import Path

from orchestrator.mlir.body import PREPARATION, role_of, work_of
from orchestrator.mlir.text import Op, functions_in, names_as_written, read, shaped, types_of, walk
from orchestrator.schema.base import DTYPE_BYTES, DType, Params, is_float
from orchestrator.schema.errors import BuildError, InputError
from orchestrator.schema.kernel import RETURNED, Buffer, Kernel, Role, Scalar, Signature, Source
from orchestrator.workspace.kernels.arguments import check_limits
from orchestrator.workspace.kernels.sources import MAX_SOURCE_BYTES, Normalise
from orchestrator.workspace.text import read_text
from orchestrator.workspace.words import check_identifier, check_name
from orchestrator.workspace.yaml.node import Node, quote

FLOAT_ARGUMENT = 1.5

_DTYPES: dict[str, DType] = {dtype: dtype for dtype in DTYPE_BYTES if dtype != "u8"} | {"ui8": "u8"}


class MlirFile:
    def __init__(self, path: Path, normalise: Normalise) -> None:
        source = Source(language="mlir", path=str(path), text=read_text(path, MAX_SOURCE_BYTES))
        try:
            name, function = _entry_point(read(normalise(source, PREPARATION)), path)
        except BuildError as error:
            raise _refusal(path, str(error)) from None
        at = Node("", path, function.line, f"@{name}")
        signature = _signature(name, function, source, at)
        self.params: Params = {}
        self.dtypes = (signature.dtype,)
        self._kernel = Kernel(
            name=check_name(path.stem, at),
            origin=str(path),
            params={},
            dtype=signature.dtype,
            signature=signature,
            source=source,
            work=work_of(function),
        )

    def kernel(self, params: Params, dtype: DType) -> Kernel:
        return self._kernel


def _refusal(path: Path, complaint: str) -> InputError:
    found = re.search(rf"{re.escape(str(path))}:(\d+):\d+: (?:error: )?", complaint)
    if "${" in complaint:
        complaint = "${...} takes its value from a kernel.yaml. Name the folder that holds one."
    elif found:
        complaint = complaint.replace(found[0], "", 1)
    return Node("", path, int(found[1]) if found else 1).error(complaint)


def _entry_point(module: Op, path: Path) -> tuple[str, Op]:
    public = {
        name: op
        for name, op in functions_in(module).items()
        if op.name == "func.func" and op.attributes.get("sym_visibility") in (None, '"public"')
    }
    called = {value for op in walk([module]) for value in op.attributes.values()}
    choices = [path.stem] if path.stem in public else [n for n in public if f"@{n}" not in called]
    if len(choices) == 1:
        return choices[0], public[choices[0]]
    if not choices:
        raise InputError(f"{path}:1: found no public func.func with a body. Add one to measure.")
    raise InputError(
        f"{path}:{public[choices[1]].line}: there are several functions: {', '.join(choices)}. "
        "Name the file after the one to measure, or write a kernel.yaml with 'function'."
    )


def _signature(symbol: str, function: Op, source: Source, at: Node) -> Signature:
    args: list[Buffer | Scalar] = []
    takes, gives = types_of(function)
    written = names_as_written(function, source.text)
    for index, (argument, value) in enumerate(zip(function.arguments, written, strict=True)):
        kind = takes[index]
        name = _free_name(value.removeprefix("%"), f"arg{index}", args)
        if kind in _DTYPES and is_float(_DTYPES[kind]):
            args.append(Scalar(name=name, dtype=_DTYPES[kind], value=FLOAT_ARGUMENT))
        elif kind in _DTYPES or kind == "index":
            raise at.error(f"{value} may be a size or an index. Give its value in a kernel.yaml.")
        else:
            role = role_of(argument, function) if kind.startswith("memref") else "in"
            args.append(_buffer(name, kind, role, at))
        check_limits(args, at)
    buffers = [kind for kind in gives if kind not in _DTYPES]
    scalars = [_DTYPES[kind] for kind in gives if kind in _DTYPES]
    if gives[: len(buffers)] != buffers or len(scalars) > 1:
        raise at.error("a kernel can return one scalar, after its tensors. Change the results.")
    for index, kind in enumerate(buffers):
        name = "result" if len(buffers) == 1 else f"result{index}"
        args.append(_buffer(_free_name(name, name, args), kind, "result", at))
        check_limits(args, at)
    signature = Signature(
        function=check_identifier(symbol, at),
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
    sizes, element, extras = shaped(kind)
    if sizes and not all(map(str.isdigit, sizes)):
        raise at.error(
            f"{quote(kind)} has no static shape. Write the sizes in, or use ${{N}} for them and "
            "give N in a kernel.yaml."
        )
    if sizes is None or "0" in sizes or extras or element not in _DTYPES:
        raise at.error(
            f"{quote(kind)} cannot be passed or returned. Use a tensor or a memref with no layout, "
            f"of {', '.join(_DTYPES)}."
        )
    return Buffer(name=name, dtype=_DTYPES[element], shape=tuple(map(int, sizes)), role=role)
