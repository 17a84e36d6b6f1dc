"""A `kernel.yaml`, and the kernel that it gives for each size and dtype."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from orchestrator.harness.reference import Reference
from orchestrator.kinds.kernel.arguments import read_arguments
from orchestrator.kinds.kernel.mlir_match import matched_to_function
from orchestrator.kinds.kernel.weights import with_weights_apart
from orchestrator.schema.base import DType, Params
from orchestrator.schema.kernel import Kernel, Scalar, Signature, Source
from orchestrator.workspace.kernels.lookup import name_of, origin_of
from orchestrator.workspace.kernels.shared_keys import SharedKeys
from orchestrator.workspace.kernels.sources import (
    Normalise,
    check_defines,
    read_source,
    read_sources,
    reference_path,
)
from orchestrator.workspace.params.auto import Auto
from orchestrator.workspace.params.scope import Scope
from orchestrator.workspace.params.space import Space, read_axes
from orchestrator.workspace.params.values import read_params
from orchestrator.workspace.variants import check_needs, read_variants, set_apart
from orchestrator.workspace.words import check_identifier, check_name, words_of
from orchestrator.workspace.yaml.document import read_document
from orchestrator.workspace.yaml.node import Node
from orchestrator.workspace.yaml.validation import validated

_CXX_NAME = re.compile(r"(::)?[A-Za-z_]\w*(::\w+|\s*<[\w:<>,.()+\-*/ ]*>)+", re.ASCII)


class _File(SharedKeys):
    source: Node
    c_source: Node | None = None
    function: Node | None = None
    setup: Node | None = None
    dtypes: Node | None = None
    args: tuple[Node, ...]
    returns: Node | None = None
    work: Node | None = None
    reference: Node | None = None
    mlir_passes: Node | None = None
    auto: dict[str, Node] = {}


class Manifest:
    def __init__(self, path: Path, normalise: Normalise | None) -> None:
        self._root = read_document(path)
        self._file = file = validated(self._root, _File)
        self._name = check_name(name_of(path), self._root)
        self._origin = origin_of(path)
        # A bundled kernel, whose origin is its name, is known to fit its function.
        self._normalise = normalise if Path(self._origin).is_absolute() else None
        self._sources = _read_sources(file.source)
        self._twin = _twin(file, self._sources[0])
        self._reference = reference_path(file.reference) if file.reference else None
        self._variants, self._ways = set_apart(
            file.variants, "source", "function", "setup", "params"
        )
        self.params = read_params(file.params)
        self._auto = Auto(file.auto, self.params)
        self.is_threaded = file.threads is not None
        self._bindings = _bindings(file.dtypes, self.params) if file.dtypes else {}
        self.space = Space(
            self._root.find("space"), read_axes(file.space, self.params), file.where, self._scope
        )

    @property
    def dtypes(self) -> tuple[DType, ...]:
        return tuple(self._bindings) or (
            self._unnamed_signature(self._scope(self.params, None)).dtype,
        )

    def at(self, params: Params, dtype: DType | None, threads: int) -> Kernel:
        assert dtype
        kernel = self._way(params, dtype, threads, {})
        ways = {name: self._way(params, dtype, threads, own) for name, own in self._ways.items()}
        for name, way in ways.items():
            _check_same_job(kernel, way, self._variants[name])
        variants = read_variants(self._variants, self._scope(params, dtype).word)
        kernel = kernel.model_copy(update={"ways": ways, "variants": variants})
        check_needs(kernel, self._variants)
        return kernel

    def tunables(self, kernel: Kernel) -> tuple[str, ...]:
        """Returns the params that change how the kernel does its job, and not what it computes.

        Those are the params of its `space`, and any other on which no input, output or `work`
        depends, and which the reference is not told of.
        """
        job = self._params_in([self._file.work])
        scalars: dict[str, set[str]] = {}
        for node, arg in zip(self._file.args, kernel.signature.args, strict=True):
            if isinstance(arg, Scalar):
                scalars[arg.name] = self._params_in([node])
            elif arg.role != "scratch":
                job |= self._params_in([node])
        undecided = self.params.keys() - job - self.space.axes.keys()
        if undecided and kernel.reference:
            reference = Reference(kernel.reference)
            job.update(filter(reference.takes, undecided))
            job.update(*(used for name, used in scalars.items() if reference.takes_input(name)))
        return tuple(name for name in self.params if name in self.space.axes or name not in job)

    def _params_in(self, nodes: Iterable[Node | None]) -> set[str]:
        """Returns the params that the nodes mention, also through a name that `dtypes` binds."""
        parts = (part.value for node in nodes if node for part, _ in node.walk())
        words = set(re.findall(r"\w+", " ".join(part for part in parts if isinstance(part, str))))
        for names in self._bindings.values():
            for name in words & names.keys():
                words.update(re.findall(r"\w+", str(names[name].value)))
        return words & self.params.keys()

    def _way(self, params: Params, dtype: DType, threads: int, own: dict[str, Node]) -> Kernel:
        """`own` are the keys in which a variant departs from the kernel."""
        changed = read_params(validated(own["params"], dict[str, Node])) if "params" in own else {}
        values, forms = params | changed, {}
        kernel = self._form(params, self._scope(values, dtype), dtype, threads, own)
        for feature in self._auto.features(values):
            scope = self._scope(self._auto.resolved(values, feature), dtype)
            form = self._form(params, scope, dtype, threads, own)
            _check_same_job(kernel, form, self._root.find("auto", feature))
            # A core's name alone may not tell the compiler that it has the feature.
            flags = form.flags.model_copy(update={"requires": (*form.flags.requires, feature)})
            forms[feature] = form.model_copy(update={"flags": flags})
        return kernel.model_copy(update={"forms": forms})

    def _form(
        self, params: Params, scope: Scope, dtype: DType, threads: int, own: dict[str, Node]
    ) -> Kernel:
        file = self._file
        sources = _read_sources(own["source"]) if "source" in own else self._sources
        source, *more = map(scope.filled, sources)
        spare = [s for s in self._sources if s not in sources and s.language not in ("mlir", "ll")]
        function, setup = own.get("function", file.function), own.get("setup", file.setup)
        has_cxx = any(each.language == "c++" for each in (source, *more, *spare))
        names = {
            "function": self._function(function, scope, has_cxx),
            "setup": None if not setup or setup.is_null else self._function(setup, scope, has_cxx),
        }
        twin = None if "source" in own else self._twin
        passes = None if own and source.language != "mlir" else file.mlir_passes
        kernel = Kernel(
            name=self._name,
            origin=self._origin,
            params=params,
            dtype=dtype,
            threads=threads,
            signature=self._unnamed_signature(scope).model_copy(update=names),
            source=source,
            more_sources=tuple(more),
            spare_sources=tuple(map(scope.filled, spare)),
            c_source=twin or (source if source.is_c_family else None),
            macros=file.macros_in(scope, threads),
            work=scope.whole_number(file.work, 0) if file.work else None,
            reference=self._reference,
            tolerance=file.tolerance_in(scope),
            mlir_passes=words_of(passes, scope.word),
            flags=file.flags_in(scope),
        )
        name = function or own.get("source", file.source)
        self._check(kernel, name)
        if source.language != "mlir" or not self._normalise:
            return kernel
        return matched_to_function(kernel, self._normalise, name, self._root.find("args"))

    def _scope(self, params: Params, dtype: DType | None) -> Scope:
        params = self._auto.resolved(params)
        if not (self._bindings and dtype):
            return Scope(params)
        bound = {name: Scope(params).word(node) for name, node in self._bindings[dtype].items()}
        return Scope(params, bound | {"T": dtype})

    def _function(self, node: Node | None, scope: Scope, has_cxx: bool) -> str:
        name = scope.word(node) if node else self._name
        if has_cxx and _CXX_NAME.fullmatch(name):
            return name
        return check_identifier(
            name, node or self._root, "Give the function's name with 'function'."
        )

    def _unnamed_signature(self, scope: Scope) -> Signature:
        file = self._file
        returns = file.returns if file.returns and file.returns.value != "void" else None
        return Signature(
            function="",
            args=read_arguments(file.args, scope),
            returns=scope.dtype(returns) if returns else None,
        )

    def _check(self, kernel: Kernel, name: Node) -> None:
        file, signature = self._file, kernel.signature
        is_mlir = kernel.source.language == "mlir"
        if not (is_mlir or kernel.more_sources):
            check_defines(kernel.source, signature.function, name)
        roles = [buffer.role for buffer in signature.buffers]
        if roles and set(roles) <= {"in", "scratch"} and not signature.returns:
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


def _read_sources(node: Node) -> list[Source]:
    return [each for source in read_sources(node) for each in with_weights_apart(source)]


def _twin(file: _File, source: Source) -> Source | None:
    if file.c_source is None:
        return None
    twin = read_source(file.c_source)
    if not twin.is_c_family or (source.is_c_family and twin != source):
        raise file.c_source.error(
            "this is the .c twin of an .mlir or .ll source. Check both names."
        )
    return twin


def _check_same_job(kernel: Kernel, way: Kernel, variant: Node) -> None:
    if changed := kernel.signature.changed_in(way.signature):
        raise variant.error(
            f"its params change {changed[0].name}, so it would do another job. They may change "
            "only scratch buffers, scalars and the code; sweep sizes with --param."
        )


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
