"""From MLIR to LLVM IR: the user's passes, then bufferization, then a standard lowering."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

from orchestrator.mlir import edits as mlir_text
from orchestrator.schema.errors import BuildError, UnsupportedBuildError
from orchestrator.schema.kernel import Kernel
from orchestrator.schema.variant import Variant
from orchestrator.toolchain.compile.steps import SOURCE_STEM, Steps, read_text
from orchestrator.toolchain.llvm import Llvm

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
_NEEDS_BUFFERS = re.compile(r"convert-linalg-to-(affine-|parallel-)?loops")
_RUNTIME_CALL = re.compile(
    r"^declare .*@(memrefCopy|(?:_mlir_ciface_)?print[A-Z]\w*|rtclock)\(", re.M
)


def lower(steps: Steps, kernel: Kernel, variant: Variant) -> str:
    llvm = steps.llvm
    own = [_as_flag(entry) for entry in (*kernel.mlir_passes, *variant.mlir_passes)]
    code = mlir_text.without_comments(kernel.source.text)
    if any(_name(f) == "--transform-interpreter" for f in own) and not _offered(
        llvm, ["--transform-interpreter"]
    ):
        raise UnsupportedBuildError(
            f"LLVM '{llvm.info.name}' has no transform-interpreter pass. Use --llvm 21."
        )
    passes = _with_bufferization(own, _bufferization(llvm, kernel)) if "tensor<" in code else own
    text = mlir_text.with_entry(kernel.source.text, kernel.signature)
    if text is None:
        text, passes = kernel.source.text, ["--llvm-request-c-wrappers", *passes]
    plugins = [flag for flag in passes if flag.startswith("--load-")]
    name = f"{SOURCE_STEM}.mlir"
    for flags in _invocations([flag for flag in passes if flag not in plugins]):
        text, name = _mlir_opt(steps, [*plugins, *flags], name, text), "passed.mlir"
    if "transform.sequence" in code or "transform.named_sequence" in code:
        text = mlir_text.without_schedule(text)
        if not any("interpreter" in flag for flag in own):
            steps.notes.append(
                "The transform script did not run: add the pass transform-interpreter."
            )
    freeing = _freeing(llvm) if "memref.alloc(" in text and "memref.dealloc" not in code else []
    text = mlir_text.with_copies_as_loops(text)
    text = _to_llvm_dialect(steps, [*plugins, *freeing, *_offered(llvm, _LOWERING)], text)
    steps.record("mlir-translate", ["--mlir-to-llvmir"])
    ir = read_text(
        steps.run("mlir-translate", ["--mlir-to-llvmir"], {"lowered.mlir": text}, "kernel.ll")
    )
    if call := _RUNTIME_CALL.search(ir):
        raise BuildError(
            f"{kernel.source.path} calls {call[1]} of MLIR's run-time library, which devices do "
            "not have. Remove printing and timing, and copy only ranked memrefs."
        )
    return ir


def _to_llvm_dialect(steps: Steps, flags: Sequence[str], text: str) -> str:
    try:
        lowered = _mlir_opt(steps, flags, "buffers.mlir", text)
    except BuildError as error:
        # The last pass of MLIR 17 blames the cast around a leftover operation, not the operation.
        if "unrealized_conversion_cast" in str(error):
            _refuse_leftovers(steps, _mlir_opt(steps, flags[:-1], "buffers.mlir", text))
        raise
    _refuse_leftovers(steps, lowered)
    return lowered


def _refuse_leftovers(steps: Steps, lowered: str) -> None:
    if leftover := mlir_text.first_unlowered(lowered):
        operation, line = leftover
        place = f"{steps.source.path}:{line}" if line else steps.source.path
        raise BuildError(
            f"{place}: the standard lowering of LLVM '{steps.llvm.info.name}' leaves {operation}. "
            "Add a pass that lowers it to `mlir_passes`, or try a newer --llvm."
        )


def _mlir_opt(steps: Steps, flags: Sequence[str], name: str, text: str) -> str:
    steps.record("mlir-opt", flags)
    # With locations kept, a late error still names the user's line.
    output = steps.run("mlir-opt", [*flags, "--mlir-print-debuginfo"], {name: text}, "out.mlir")
    return read_text(output)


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
    returns_buffer = any(buffer.role == "result" for buffer in kernel.signature.buffers)
    return [
        "--convert-elementwise-to-linalg",
        "--empty-tensor-to-alloc-tensor",
        f"--one-shot-bufferize={options}",
        "--canonicalize",
        "--cse",
        "--canonicalize",
        *([] if returns_buffer else ["--drop-equivalent-buffer-results"]),
    ]


def _freeing(llvm: Llvm) -> list[str]:
    return _offered(llvm, ["--buffer-deallocation-pipeline"]) or ["--buffer-deallocation"]


def _offered(llvm: Llvm, flags: Sequence[str]) -> list[str]:
    return [flag for flag in flags if _name(flag) in _options(llvm)]


def _name(flag: str) -> str:
    return flag.partition("=")[0]


@lru_cache(maxsize=16)
def _options(llvm: Llvm) -> frozenset[str]:
    return frozenset(re.findall(r"^ +(--[\w-]+)", llvm.ask("mlir-opt", "--help"), re.MULTILINE))
