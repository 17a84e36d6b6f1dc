"""A manifest beside its MLIR function: whether `args` fit, which no compiler would notice, and
what the function says that the manifest leaves out."""

import re
from contextlib import suppress
from math import prod

import numpy as np

from orchestrator.harness.data import numpy_type
from orchestrator.mlir.body import (
    MATERIALISE,
    Functions,
    home_of,
    is_destination,
    returned_by,
    viewed_by,
)
from orchestrator.mlir.composites import decomposed
from orchestrator.mlir.edits import with_destinations_kept, without_unused
from orchestrator.mlir.front_ends import index_limits
from orchestrator.mlir.text import Op, Value, functions_in, read, shaped, types_of
from orchestrator.mlir.work import work_of
from orchestrator.schema.base import signless
from orchestrator.schema.errors import BuildError
from orchestrator.schema.kernel import Buffer, Init, Kernel, Scalar, Signature
from orchestrator.workspace.kernels.sources import Normalise, Parsed, check_defines
from orchestrator.workspace.yaml.node import Node, quote

_IN_MEMORY = {"index": "i64", "i1": "i8"}


def matched_to_function(kernel: Kernel, normalise: Normalise, name: Node, args: Node) -> Kernel:
    """Checks the kernel's `args` against its MLIR function, and fills in work and aliases."""
    signature = kernel.signature
    flags = [f"--{entry.strip().lstrip('-')}" for entry in kernel.mlir_passes]
    plugins = [flag for flag in flags if flag.startswith("--load-")]
    try:
        parsed = normalise(kernel.source, plugins, kernel.flags.llvm)
    except BuildError:
        # Its own builds will fail with this, at no cost to other cases.
        return kernel
    functions: Functions = functions_in(read(parsed.normal))
    check_defines(kernel.source, signature.function, name, list(functions))
    written = functions[signature.function]
    is_opaque = written.name != "func.func" or not written.children
    if is_opaque or any("results-to-out-params" in flag for flag in flags):
        return parsed.settle(kernel)
    if kernel.work is None or types_of(written)[1] or MATERIALISE in parsed.normal:
        functions = generalised(parsed, written.symbol)
    function = functions[signature.function]
    _check(signature, function, functions, f"{kernel.source.path}:{written.line}", args)
    work = work_of(function, functions, signature) if kernel.work is None else kernel.work
    signature = with_valid_inputs(with_aliases(signature, function), function, parsed)
    return parsed.settle(kernel.model_copy(update={"signature": signature, "work": work}))


def generalised(parsed: Parsed, function: str) -> Functions:
    """Returns the functions that `function` needs, with each linalg op as generics.

    The indexing maps of those can be read.
    """
    normal = without_unused(parsed.normal, function)
    with suppress(BuildError):
        text, passes = decomposed(with_destinations_kept(normal))
        normal = parsed.after(text, [*passes, "--linalg-generalize-named-ops"])
    return functions_in(read(normal))


def with_aliases(signature: Signature, function: Op) -> Signature:
    """Marks each result that lies in an argument's memory, so that its bytes count once."""
    returned = [value for value in returned_by(function) if shaped(value.kind)[0] is not None]
    if len(returned) != len(signature.results):
        return signature
    passed, args = dict(zip(function.arguments, signature.passed, strict=True)), {}
    for value, result in zip(returned, signature.results, strict=True):
        home = passed.get(home_of(value))
        if isinstance(home, Buffer) and (home.role != "in" or viewed_by(value) in passed):
            args[result.name] = result.model_copy(update={"alias": home.alias or home.name})
    return signature.model_copy(update={"args": tuple(args.get(a.name, a) for a in signature.args)})


def with_valid_inputs(signature: Signature, function: Op, parsed: Parsed) -> Signature:
    """Keeps random Booleans to 0 and 1, and random indices within what they index."""
    limits, args = index_limits(function, '"tosa.gather"' in parsed.normal), {}
    for argument, arg in zip(function.arguments, signature.passed, strict=True):
        count = 2 if shaped(argument.kind)[1] == "i1" else limits.get(argument)
        if count and isinstance(arg, Buffer) and arg.is_input and arg.init == Init():
            highest = min(count - 1, int(np.iinfo(numpy_type(arg.dtype)).max))
            init = Init(low=0, high=highest) if highest else Init(kind="constant", value=0)
            args[arg.name] = arg.model_copy(update={"init": init})
    return signature.model_copy(update={"args": tuple(args.get(a.name, a) for a in signature.args)})


def _check(signature: Signature, function: Op, functions: Functions, at: str, args: Node) -> None:
    passed = signature.passed
    where = f"@{signature.function} at {at}"
    takes, gives = types_of(function)
    if len(passed) != len(takes):
        raise args.error(
            f"{len(passed)} to pass here, but {where} takes {len(takes)}. List each "
            "argument, and give what it returns 'role: result'."
        )
    if sum(shaped(kind)[0] is not None for kind in gives) > len(signature.results):
        # Those that are an argument need not be listed.
        returned = returned_by(function)
        gives = [value.kind for value in returned if not _is_passed_back(value, signature)]
    for arg, argument in zip(passed, function.arguments, strict=True):
        if isinstance(arg, Buffer) and arg.role == "in" and is_destination(argument, functions):
            raise args.find(signature.args.index(arg)).error(
                f"{arg.name} is an input, but {where} puts a result in it. Give it 'role: out', or "
                "inout if it is read too."
            )
    for arg, kind in zip([*passed, *signature.results], [*takes, *gives], strict=False):
        if not _fits(arg, kind):
            shape = f"of shape {list(arg.shape)}" if isinstance(arg, Buffer) else "scalar"
            raise args.find(signature.args.index(arg)).error(
                f"{arg.name} is {arg.dtype} {shape}, but {where} has {quote(kind)} in its place. "
                "Make the two agree."
            )


def _is_passed_back(value: Value, signature: Signature) -> bool:
    """Whether a returned value is just one of the function's arguments."""
    home = home_of(value)
    if home.owner.name != "func.func" or home not in home.owner.arguments:
        return False
    arg = signature.passed[home.index]
    is_updated = isinstance(arg, Buffer) and arg.role != "in"
    return value.kind == home.kind and (is_updated or value is home)


def _fits(arg: Buffer | Scalar, kind: str) -> bool:
    """Whether the argument has this MLIR type.

    A type of which no dtype says anything, such as a pointer or a vector, passes.
    """
    sizes, element, _ = shaped(kind)
    if sizes == ["*"] or not re.fullmatch(r"[su]?i\d+|b?f\d+|index", element):
        return True
    if _IN_MEMORY.get(element, element.lstrip("su")) != signless(arg.dtype):
        return False
    if sizes is None or isinstance(arg, Scalar):
        return sizes is None and isinstance(arg, Scalar)
    return len(sizes) == len(arg.shape) if "?" in sizes else prod(map(int, sizes)) == arg.elements
