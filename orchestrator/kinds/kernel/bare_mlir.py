"""A bare `.mlir` file as a kernel: what a manifest would say is read from its function."""

import re
from contextlib import suppress
from math import prod
from pathlib import Path

from orchestrator.kinds.kernel.arguments import check_limits
from orchestrator.kinds.kernel.mlir_match import generalised, with_aliases, with_valid_inputs
from orchestrator.kinds.kernel.weights import with_weights_apart
from orchestrator.mlir.body import Functions, returned_by, role_of
from orchestrator.mlir.sizes import Sizes, UnknownError
from orchestrator.mlir.symbols import kernels_in
from orchestrator.mlir.text import Op, items, names_as_written, read, shaped, split, types_of
from orchestrator.mlir.work import work_of
from orchestrator.schema.base import DTYPE_BYTES, DType, Params, is_float
from orchestrator.schema.errors import BuildError, InputError
from orchestrator.schema.kernel import RETURNED, Buffer, Kernel, Role, Scalar, Signature, Source
from orchestrator.workspace.kernels.sources import MAX_MLIR_BYTES, Normalise
from orchestrator.workspace.params.space import Space
from orchestrator.workspace.text import read_text
from orchestrator.workspace.words import check_identifier, check_name
from orchestrator.workspace.yaml.node import Node, quote

FLOAT_ARGUMENT = 1.5

_DTYPES: dict[str, DType] = {dtype.replace("u", "ui"): dtype for dtype in DTYPE_BYTES}
# A Boolean takes a byte in memory.
_ELEMENTS: dict[str, DType] = {
    **_DTYPES, "i1": "u8", "si8": "i8", "si16": "i16", "si32": "i32", "si64": "i64", "index": "i64",
}  # fmt: skip
_PARALLEL = re.compile(r"\b(scf\.(parallel|forall)|affine\.parallel|omp\.parallel)\b")


class UnparsedError(InputError):
    """No chosen LLVM reads the file. `kernel` stands in for it, and fails to build as it would."""

    def __init__(self, message: str, kernel: Kernel) -> None:
        super().__init__(message)
        self.kernel = kernel


class MlirFile:
    def __init__(self, path: Path, normalise: Normalise) -> None:
        whole = Source(language="mlir", path=str(path), text=read_text(path, MAX_MLIR_BYTES))
        source, *weights = with_weights_apart(whole)
        try:
            parsed = normalise(source, (), None, is_bare=True)
        except BuildError as error:
            raise _parse_error(source, str(error)) from None
        written = _entry_point(read(parsed.normal), path)
        at = Node("", path, written.line, f"@{written.symbol}")
        functions = generalised(parsed, written.symbol)
        function, names = functions[written.symbol], list(names_as_written(written, source.text))
        signature = with_aliases(_signature(function, functions, names, at), function)
        signature = with_valid_inputs(signature, function, parsed)
        self.params: Params = {}
        self.space = Space(at)
        self.dtypes = (signature.dtype,)
        self.is_threaded = bool(_PARALLEL.search(parsed.normal))
        kernel = Kernel(
            name=check_name(path.stem, at),
            origin=str(path),
            params={},
            dtype=signature.dtype,
            signature=signature,
            source=source,
            more_sources=tuple(weights),
            work=work_of(function, functions, signature),
        )
        self._kernel = parsed.settle(kernel)

    def tunables(self, kernel: Kernel) -> tuple[str, ...]:
        """A bare file has no params, so it has no tunables either."""
        return ()

    def at(self, params: Params, dtype: DType | None, threads: int) -> Kernel:
        """Returns the kernel for so many threads.

        On one thread its loops are plain ones, unless they are OpenMP's as written.
        """
        if threads == 1 and "omp.parallel" not in self._kernel.source.text:
            return self._kernel
        flags = self._kernel.flags.model_copy(update={"threading": "openmp"})
        return self._kernel.model_copy(update={"threads": threads, "flags": flags})


def _parse_error(source: Source, complaint: str) -> InputError:
    found = re.search(rf"{re.escape(source.path)}:(\d+):\d+: (?:error: )?", complaint)
    at = Node("", Path(source.path), int(found[1]) if found else 1)
    if "${" in complaint:
        return at.error(
            "${...} takes its value from a kernel.yaml. Name the folder that holds one."
        )
    kernel = Kernel(
        name=check_name(Path(source.path).stem, at),
        origin=source.path,
        params={},
        dtype="f32",
        signature=Signature(function="orch_unparsed", args=()),
        source=source,
    )
    complaint = complaint.replace(found[0], "", 1) if found else complaint
    return UnparsedError(str(at.error(complaint)), kernel)


def _entry_point(module: Op, path: Path) -> Op:
    choices = kernels_in(module, path.stem)
    if len(choices) == 1:
        return choices[0]
    if not choices:
        raise InputError(f"{path}:1: found no public func.func with a body. Add one to measure.")
    names = ", ".join(function.symbol for function in choices)
    raise InputError(
        f"{path}:{choices[1].line}: there are several functions: {names}. "
        "Name the file after the one to measure, or write a kernel.yaml with 'function'."
    )


def _signature(function: Op, functions: Functions, names: list[str], at: Node) -> Signature:
    args: list[Buffer | Scalar] = []
    for argument, value in zip(function.arguments, names, strict=True):
        kind = argument.kind
        name = _unused_name(value.removeprefix("%"), f"arg{argument.index}", args)
        if kind in _DTYPES and is_float(_DTYPES[kind]):
            args.append(Scalar(name=name, dtype=_DTYPES[kind], value=FLOAT_ARGUMENT))
        elif kind == "i1":
            args.append(Scalar(name=name, dtype="u8", value=1))
        elif kind in _ELEMENTS:
            raise at.error(f"{value} may be a size or an index. Give its value in a kernel.yaml.")
        else:
            args.append(_buffer(name, kind, role_of(argument, functions), at))
        check_limits(args, at)
    gives = _result_types(function)
    buffers = [kind for kind in gives if kind not in _DTYPES]
    scalars = [_DTYPES[kind] for kind in gives if kind in _DTYPES]
    if gives[: len(buffers)] != buffers or len(scalars) > 1:
        raise at.error("a kernel can return one scalar, after its tensors. Change the results.")
    for index, kind in enumerate(buffers):
        name = "result" if len(buffers) == 1 else f"result{index}"
        args.append(_buffer(_unused_name(name, name, args), kind, "result", at))
        check_limits(args, at)
    signature = Signature(
        function=check_identifier(function.symbol, at),
        args=tuple(args),
        returns=scalars[0] if scalars else None,
    )
    if {buffer.role for buffer in signature.buffers} == {"in"} and not scalars:
        raise at.error("it returns and writes nothing, so nothing could be checked. Add an output.")
    return signature


def _result_types(function: Op) -> list[str]:
    """Returns the function's result types, with the sizes that a cast has hidden."""
    kinds = types_of(function)[1]
    for index, value in enumerate(returned_by(function)):
        with suppress(UnknownError, ZeroDivisionError):
            for axis, size in enumerate(shaped(value.kind)[0] or ()):
                if size == "?":
                    kinds[index] = kinds[index].replace("?", str(Sizes().size(value, axis)), 1)
    return kinds


def _unused_name(name: str, fallback: str, args: list[Buffer | Scalar]) -> str:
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
    fits = all(_layout_fits(each, list(map(int, sizes or ())), role) for each in extras)
    if sizes is None or "0" in sizes or not fits or element not in _ELEMENTS:
        raise at.error(
            f"{quote(kind)} cannot be passed or returned. Use a tensor or a memref with no layout, "
            f"of {', '.join(_DTYPES)} or i1."
        )
    return Buffer(name=name, dtype=_ELEMENTS[element], shape=tuple(map(int, sizes)), role=role)


def _layout_fits(layout: str, shape: list[int], role: Role) -> bool:
    """Whether the harness can pass or read a memref of this layout.

    A result may have any strides. An argument's must allow for a dense buffer.
    """
    if not layout.startswith("strided<"):
        return False
    strides, *offset = split(layout.removeprefix("strided<")[:-1])
    dense = (str(prod(shape[axis + 1 :])) for axis in range(len(shape)))
    allowed = all(stride in ("?", own) for stride, own in zip(items(strides), dense, strict=True))
    return role == "result" or (allowed and offset in ([], ["offset: ?"]))
