"""Whether a manifest's `args` fit its MLIR function. No compiler would notice if they did not."""

import re
from math import prod

from orchestrator.mlir.text import functions_in, read, shaped, types_of
from orchestrator.schema.errors import BuildError
from orchestrator.schema.kernel import Buffer, Kernel, Scalar
from orchestrator.workspace.kernels.sources import Normalise, check_defines
from orchestrator.workspace.yaml.node import Node, quote


def check_matches_function(kernel: Kernel, normalise: Normalise, name: Node, args: Node) -> None:
    signature, passed = kernel.signature, kernel.signature.passed
    flags = [f"--{entry.strip().lstrip('-')}" for entry in kernel.mlir_passes]
    try:
        normal = normalise(kernel.source, [flag for flag in flags if flag.startswith("--load-")])
    except BuildError:
        # Its own builds will fail with this, at no cost to other cases.
        return
    functions = functions_in(read(normal))
    check_defines(kernel.source, signature.function, name, list(functions))
    function = functions[signature.function]
    if function.name != "func.func" or any("results-to-out-params" in flag for flag in flags):
        return
    where = f"@{signature.function} at {kernel.source.path}:{function.line}"
    takes, gives = types_of(function)
    if len(passed) != len(takes):
        raise args.error(
            f"{len(passed)} to pass here, but {where} takes {len(takes)}. List each "
            "argument, and give what it returns 'role: result'."
        )
    for arg, kind in zip([*passed, *signature.results], [*takes, *gives], strict=False):
        if not _fits(arg, kind):
            shape = f"of shape {list(arg.shape)}" if isinstance(arg, Buffer) else "scalar"
            raise args.find(signature.args.index(arg)).error(
                f"{arg.name} is {arg.dtype} {shape}, but {where} has {quote(kind)} in its place. "
                "Make the two agree."
            )


def _fits(arg: Buffer | Scalar, kind: str) -> bool:
    """A type of which no dtype says anything, such as a pointer or a vector, passes."""
    sizes, element, _ = shaped(kind)
    if sizes == ["*"] or not re.fullmatch(r"[su]?i\d+|b?f\d+|index", element):
        return True
    if ("i64" if element == "index" else element.lstrip("su")) != arg.dtype.replace("u", "i"):
        return False
    if sizes is None or isinstance(arg, Scalar):
        return sizes is None and isinstance(arg, Scalar)
    return len(sizes) == len(arg.shape) if "?" in sizes else prod(map(int, sizes)) == arg.elements
