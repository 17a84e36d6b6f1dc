"""A `kernel.yaml`, and the kernel that it gives for each size and dtype."""

import keyword
from dataclasses import replace
from functools import partial
from pathlib import Path

from orchestrator.schema.base import DType, Model, Params
from orchestrator.schema.kernel import Flags, Kernel, Signature, Source, Tolerance
from orchestrator.workspace.kernels.arguments import read_arguments
from orchestrator.workspace.kernels.lookup import name_of, origin_of
from orchestrator.workspace.kernels.mlir_match import matched_to_function
from orchestrator.workspace.kernels.scope import Scope
from orchestrator.workspace.kernels.sources import (
    Normalise,
    check_defines,
    read_source,
    reference_path,
)
from orchestrator.workspace.variants import read_variants, what_it_lacks
from orchestrator.workspace.words import check_identifier, check_name, text_of, words_of
from orchestrator.workspace.yaml.document import read_document
from orchestrator.workspace.yaml.node import Node
from orchestrator.workspace.yaml.validation import read_keys, validated


class _File(Model):
    source: Node
    c_source: Node | None = None
    function: Node | None = None
    params: dict[str, Node] = {}
    dtypes: Node | None = None
    args: tuple[Node, ...]
    returns: Node | None = None
    work: Node | None = None
    reference: Node | None = None
    tolerance: Node | None = None
    mlir_passes: Node | None = None
    flags: Node | None = None
    variants: dict[str, Node] = {}


class Manifest:
    def __init__(self, path: Path, normalise: Normalise | None) -> None:
        self._root = read_document(path)
        self._file = file = validated(self._root, _File)
        self._name = check_name(name_of(path), self._root)
        self._origin = origin_of(path)
        # A bundled kernel, whose origin is its name, is known to fit its function.
        self._normalise = normalise if Path(self._origin).is_absolute() else None
        self._source = read_source(file.source)
        self._c_source = _c_source(file, self._source)
        self._reference = reference_path(file.reference) if file.reference else None
        self.params: Params = {name: _param(name, node) for name, node in file.params.items()}
        self._bindings = _bindings(file.dtypes, self.params) if file.dtypes else {}

    @property
    def dtypes(self) -> tuple[DType, ...]:
        return tuple(self._bindings) or (self._signature(Scope(self.params)).dtype,)

    def kernel(self, params: Params, dtype: DType) -> Kernel:
        file, scope = self._file, Scope(params)
        if self._bindings:
            bound = {name: scope.word(node) for name, node in self._bindings[dtype].items()}
            scope = Scope(params, bound | {"T": dtype})
        words = partial(words_of, fill=scope.word)
        kernel = Kernel(
            name=self._name,
            origin=self._origin,
            params=params,
            dtype=dtype,
            signature=self._signature(scope),
            source=scope.filled(self._source),
            c_source=self._c_source,
            macros=scope.macros(),
            work=scope.whole_number(file.work, 0) if file.work else None,
            reference=self._reference,
            tolerance=_tolerance(file.tolerance, scope) if file.tolerance else None,
            mlir_passes=words(file.mlir_passes),
            flags=Flags(**read_keys(file.flags, opt=words, llc=words, clang=words)),
            variants=read_variants(file.variants, scope.word),
        )
        self._check(kernel)
        if kernel.source.language != "mlir" or not self._normalise:
            return kernel
        name, args = file.function or file.source, self._root.find("args")
        return matched_to_function(kernel, self._normalise, name, args)

    def _signature(self, scope: Scope) -> Signature:
        file = self._file
        name = scope.word(file.function) if file.function else self._name
        fix = "Give the function's name with 'function'."
        returns = file.returns if file.returns and file.returns.value != "void" else None
        return Signature(
            function=check_identifier(name, file.function or self._root, fix),
            args=read_arguments(file.args, scope),
            returns=scope.dtype(returns) if returns else None,
        )

    def _check(self, kernel: Kernel) -> None:
        file, signature = self._file, kernel.signature
        is_mlir, name = kernel.source.language == "mlir", file.function or file.source
        if not is_mlir:
            check_defines(kernel.source, signature.function, name)
        roles = [buffer.role for buffer in signature.buffers]
        if set(roles) == {"in"} and not signature.returns:
            raise self._root.find("args").error(
                "no argument is an output, so nothing could be checked. Give one the role out, "
                "inout or result, or add 'returns'."
            )
        if roles.count("result") + bool(signature.returns) > 1 and (kernel.c_source or not is_mlir):
            raise self._root.find("args").error(
                "C and LLVM IR return one value, and this kernel returns several. Give the other "
                "buffers 'role: out'."
            )
        if file.mlir_passes and kernel.mlir_passes and not is_mlir:
            raise file.mlir_passes.error("the source is not MLIR. Remove this, or use 'flags'.")
        for variant in kernel.variants:
            if lack := what_it_lacks(kernel, variant):
                raise file.variants[variant.name].error(
                    f"this needs {lack}. Add it, or remove this."
                )


def _c_source(file: _File, source: Source) -> Source | None:
    if file.c_source is None:
        return source if source.language == "c" else None
    twin = read_source(file.c_source)
    if twin.language != "c" or (source.language == "c" and twin != source):
        raise file.c_source.error(
            "this is the .c twin of an .mlir or .ll source. Check both names."
        )
    return twin


def _param(name: str, node: Node) -> int | float:
    if keyword.iskeyword(check_identifier(name, node)):
        raise node.error("expressions cannot use this word as a name. Rename it.")
    if isinstance(node.value, tuple):
        raise node.mismatch(f"one number, and sweep with --param {name}=1,2")
    number = Scope().number(node)
    return int(number) if number == int(number) and "." not in text_of(node) else number


def _bindings(node: Node, params: Params) -> dict[DType, dict[str, Node]]:
    if isinstance(node.value, dict):
        entries = [(replace(names, value=key), names) for key, names in node.value.items()]
    else:
        entries = [(item, replace(item, value={})) for item in node.items]
    bindings: dict[DType, dict[str, Node]] = {}
    for key, names in entries:
        if (dtype := Scope().dtype(key)) in bindings:
            raise key.error(f"{dtype} is given twice. Remove one.")
        if "T" in params:
            raise key.error("T stands for the dtype, but is also a param. Rename the param.")
        if not (isinstance(names.value, dict) or names.is_null):
            raise names.mismatch("names and values: {ACC: f32}")
        bindings[dtype] = names.entries
        for name, value in bindings[dtype].items():
            if check_identifier(name, value) in (*params, "T"):
                raise value.error("a param or the dtype itself has this name. Choose another.")
    return bindings


def _tolerance(node: Node, scope: Scope) -> Tolerance:
    def bound(part: Node) -> float:
        if scope.number(part) < 0:
            raise part.error(f"{scope.show(part)}. Give 0 or more.")
        return float(scope.number(part))

    if not isinstance(node.value, dict):
        return Tolerance(rel=bound(node), abs=bound(node))
    return Tolerance(**read_keys(node, rel=bound, abs=bound))
