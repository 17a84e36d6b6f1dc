"""Whether a manifest's `args` fit its MLIR function. No compiler would notice if they did not."""

import re
from math import prod

from orchestrator.mlir.text import functions_in
from orchestrator.schema.kernel import Buffer, Kernel, Scalar
from orchestrator.workspace.yaml.node import Node, quote

_TYPE = re.compile(r"((?:tensor|memref)<)?((?:(?:\d{1,19}|\?)x)*)([su]?i\d+|b?f\d+|index)\b")


def check_matches_function(kernel: Kernel, args: Node) -> None:
    """What cannot be read for certain is left to mlir-opt."""
    signature = kernel.signature
    try:
        found = [f for f in functions_in(kernel.source.text) if f.name == signature.function]
    except ValueError:
        return
    if len(found) != 1 or any("results-to-out-params" in each for each in kernel.mlir_passes):
        return
    function = found[0]
    where = f"@{function.name} at {kernel.source.path}:{function.line}"
    results = [buffer for buffer in signature.buffers if buffer.role == "result"]
    passed = [arg for arg in signature.args if arg not in results]
    if len(passed) != len(function.arguments):
        raise args.error(
            f"{len(passed)} to pass here, but {where} takes {len(function.arguments)}. List each "
            "argument, and give what it returns 'role: result'."
        )
    pairs = [
        *zip(passed, (kind for _, kind in function.arguments), strict=True),
        *zip(results, function.results, strict=False),
    ]
    for arg, kind in pairs:
        if not _fits(arg, kind):
            shape = f"of shape {list(arg.shape)}" if isinstance(arg, Buffer) else "scalar"
            raise args.find(signature.args.index(arg)).error(
                f"{arg.name} is {arg.dtype} {shape}, but {where} has {quote(kind)} in its place. "
                "Make the two agree."
            )


def _fits(arg: Buffer | Scalar, kind: str) -> bool:
    parts = _TYPE.match("".join(kind.split()))
    if parts is None:
        return True
    element = "i64" if parts[3] == "index" else parts[3].lstrip("su")
    if element != arg.dtype.replace("u", "i") or bool(parts[1]) != isinstance(arg, Buffer):
        return False
    if isinstance(arg, Scalar):
        return True
    sizes = parts[2].split("x")[:-1]
    if "?" in sizes:
        return len(sizes) == len(arg.shape)
    return prod(map(int, sizes)) == arg.elements
