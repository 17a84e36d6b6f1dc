"""From MLIR to LLVM IR: the user's passes, then bufferization, then a standard lowering."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import groupby

from orchestrator.mlir import edits
from orchestrator.mlir.text import NORMAL_FORM, functions_in, read, walk, without_locations
from orchestrator.schema.errors import BuildError, UnsupportedBuildError
from orchestrator.schema.events import Listener, ignore
from orchestrator.schema.kernel import Kernel, Source
from orchestrator.schema.variant import Variant
from orchestrator.toolchain.compile.steps import SOURCE_STEM, Steps, read_text
from orchestrator.toolchain.llvm import Llvm, open_llvms
from orchestrator.workspace.kernels.sources import Normalise

# A version that lacks one of these does its work in another.
_LOWERING = (
    "--convert-bufferization-to-memref",
    "--convert-linalg-to-loops",
    "--lower-vector-mask",
    "--lower-vector-multi-reduction",
    "--convert-vector-to-scf=full-unroll",
    "--expand-strided-metadata",
    "--memref-expand",
    "--lower-affine",
    "--arith-expand",
    "--canonicalize",
    "--convert-scf-to-cf",
    "--convert-vector-to-llvm",
    "--convert-math-to-llvm",
    "--convert-math-to-libm",
    # Again, for the vector operations and index arithmetic that the passes above leave.
    "--convert-vector-to-llvm",
    "--lower-affine",
    "--convert-complex-to-llvm",
    "--finalize-memref-to-llvm",
    "--convert-func-to-llvm",
    "--convert-arith-to-llvm",
    "--convert-index-to-llvm",
    "--convert-cf-to-llvm",
    "--convert-ub-to-llvm",
    "--reconcile-unrealized-casts",
)
_NOT_TRANSLATED = {
    "affine", "arith", "bufferization", "linalg", "math", "memref", "scf", "tensor", "tosa",
    "vector",
}  # fmt: skip
_NEEDS_BUFFERS = re.compile(r"convert-linalg-to-(affine-|parallel-)?loops")
_RUNTIME_CALL = re.compile(r"(?m)^declare.*@(memrefCopy|(?:_mlir_ciface_)?print[A-Z]\w*|rtclock)\(")


def normaliser(specs: Sequence[str], listen: Listener = ignore) -> Normalise:
    """The toolchains are opened, or downloaded, only when it is first called."""
    opened = cache(lambda: open_llvms(specs, listen))

    def normalise(source: Source, flags: Sequence[str]) -> str:
        # Syntax differs between versions, and a source need suit only one of those compared.
        for llvm in opened()[:-1]:
            with suppress(BuildError):
                return _mlir_opt(Steps(llvm, source), flags)
        return _mlir_opt(Steps(opened()[-1], source), flags)

    return normalise


def lower(steps: Steps, kernel: Kernel, variant: Variant) -> str:
    llvm = steps.llvm
    own = [_as_flag(entry) for entry in (*kernel.mlir_passes, *variant.mlir_passes)]
    if "--transform-interpreter" in {_name(flag) for flag in own} - _options(llvm):
        raise UnsupportedBuildError(
            f"LLVM '{llvm.info.name}' has no transform-interpreter pass. Use --llvm 21."
        )
    plugins = [flag for flag in own if flag.startswith("--load-")]
    text = _mlir_opt(steps, plugins)
    written = list(walk([read(text)]))
    passes = [flag for flag in own if flag not in plugins]
    # A global's first value is a tensor only in name.
    if any("tensor<" in op.rest for op in written if op.name != "memref.global"):
        passes = _with_bufferization(passes, _bufferization(llvm, kernel))
    function = functions_in(written[0]).get(kernel.signature.function)
    if function and function.name == "func.func":
        text = edits.with_entry(text, function, kernel.signature)
    else:
        passes = ["--llvm-request-c-wrappers", *passes]
    for flags in _invocations(passes):
        steps.record("mlir-opt", [*plugins, *flags])
        text = _mlir_opt(steps, [*plugins, *flags], text)
    has_script = any(op.name.startswith("transform.") for op in written)
    if has_script and not any("interpreter" in flag for flag in own):
        steps.notes.append("The transform script did not run: add the pass transform-interpreter.")
    allocates = any(op.name == "memref.alloc" for op in walk([read(text)]))
    frees = any(op.name == "memref.dealloc" for op in written)
    freeing = _offered(llvm, ["--buffer-deallocation-pipeline"]) or ["--buffer-deallocation"]
    flags = [*plugins, *(freeing if allocates and not frees else ()), *_offered(llvm, _LOWERING)]
    ir = _to_llvm_ir(steps, flags, edits.lowerable(text))
    if call := _RUNTIME_CALL.search(ir):
        raise BuildError(
            f"{kernel.source.path} calls {call[1]} of MLIR's run-time library, which devices do "
            "not have. Remove printing and timing, and copy only ranked memrefs."
        )
    return ir


def _to_llvm_ir(steps: Steps, flags: Sequence[str], text: str) -> str:
    steps.record("mlir-opt", flags)
    steps.record("mlir-translate", ["--mlir-to-llvmir"])
    try:
        files = {"lowered.mlir": _mlir_opt(steps, flags, text)}
        return read_text(steps.run("mlir-translate", ["--mlir-to-llvmir"], files, "kernel.ll"))
    except BuildError:
        # The last pass of MLIR 17 blames the cast around a leftover operation, not the operation.
        for op in walk([read(_mlir_opt(steps, flags[:-1], text))]):
            if op.name.partition(".")[0] in _NOT_TRANSLATED:
                place = f"{steps.source.path}:{op.line}".removesuffix(":0")
                raise BuildError(
                    f"{place}: the standard lowering of LLVM '{steps.llvm.info.name}' leaves "
                    f"{op.name}. Add a pass that lowers it to `mlir_passes`, or try a newer --llvm."
                ) from None
        raise


def _mlir_opt(steps: Steps, flags: Sequence[str], stage: str | None = None) -> str:
    """The normal form of the source, or of this later stage of it, after `flags`."""
    # Beside a later stage, the source lets an error quote the user's line.
    files = {f"{SOURCE_STEM}.mlir": without_locations(steps.source.text)}
    if stage is None:
        # Whether a dialect may stay unknown is for the user's passes to say.
        flags = [*flags, "--allow-unregistered-dialect"]
    else:
        files = {"passed.mlir": stage} | files
    return read_text(steps.run("mlir-opt", [*flags, *NORMAL_FORM], files, "out.mlir"))


def _as_flag(entry: str) -> str:
    """Takes `--cse`, `affine-loop-tile{tile-size=8}` and `func.func(cse,canonicalize)` alike."""
    entry = entry.strip()
    if entry.startswith("-"):
        return f"--{entry.lstrip('-')}"
    if braced := re.fullmatch(r"([\w-]+)\{([^{}]*)\}", entry):
        return f"--{braced[1]}={braced[2]}"
    if re.fullmatch(r"[\w-]+(=.*)?", entry):
        return f"--{entry}"
    whole = entry if entry.startswith("builtin.module(") else f"builtin.module({entry})"
    return f"--pass-pipeline={whole}"


def _invocations(flags: Sequence[str]) -> list[list[str]]:
    """mlir-opt takes one pipeline or any number of single passes, but not both."""
    runs: list[list[str]] = []
    for is_pipeline, group in groupby(flags, lambda flag: _name(flag) == "--pass-pipeline"):
        alike = list(group)
        runs += [[flag] for flag in alike] if is_pipeline else [alike]
    return runs or [[]]


def _with_bufferization(own: list[str], bufferization: list[str]) -> list[str]:
    """Before the first pass that makes loops, which on tensors would silently do nothing."""
    if any("bufferize-function-boundaries" in flag for flag in own):
        return own
    at = next((i for i, flag in enumerate(own) if _NEEDS_BUFFERS.search(flag)), len(own))
    return [*own[:at], *bufferization, *own[at:]]


def _bufferization(llvm: Llvm, kernel: Kernel) -> list[str]:
    options = "bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map"
    if "--allow-return-allocs" in _options(llvm):
        options += " allow-return-allocs create-deallocs=false"
    else:
        options += " allow-return-allocs-from-loops"
    return [
        "--convert-elementwise-to-linalg",
        "--empty-tensor-to-alloc-tensor",
        f"--one-shot-bufferize={options}",
        "--canonicalize",
        "--cse",
        "--canonicalize",
        *([] if kernel.signature.results else ["--drop-equivalent-buffer-results"]),
    ]


def _offered(llvm: Llvm, flags: Sequence[str]) -> list[str]:
    return [flag for flag in flags if _name(flag) in _options(llvm)]


def _name(flag: str) -> str:
    return flag.partition("=")[0]


@lru_cache(maxsize=16)
def _options(llvm: Llvm) -> frozenset[str]:
    return frozenset(re.findall(r"^ +(--[\w-]+)", llvm.ask("mlir-opt", "--help"), re.MULTILINE))
