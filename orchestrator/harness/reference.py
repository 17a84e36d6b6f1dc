"""Runs a kernel's NumPy reference, which is the user's own code."""

import inspect
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from math import prod
from pathlib import Path
from typing import TextIO, cast

import numpy as np

from orchestrator.harness.data import Array, numpy_type, widened
from orchestrator.schema.base import DType, Params, is_float
from orchestrator.schema.errors import InputError

OutputShapes = Mapping[str, tuple[DType, tuple[int, ...]]]


# sys.modules, sys.path and sys.stdout belong to the whole process.
_ONE_AT_A_TIME = threading.RLock()


class Reference:
    """A user's reference.py, with its `reference` function, its `inputs` function or both."""

    def __init__(self, path: str) -> None:
        self._path = path
        spec = spec_from_loader("reference", SourceFileLoader("reference", path))
        assert spec
        module = module_from_spec(spec)
        self._modules = {"reference": module}
        with self._as_users_code():
            # Not by the loader, whose bytecode would hide an edit made within the same second.
            exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(module))
        function, inputs = vars(module).get("reference"), vars(module).get("inputs")
        self._function = function if callable(function) else None
        # A helper of the user's may have that name too.
        takes_rng = callable(inputs) and [*inspect.signature(inputs).parameters][:1] == ["rng"]
        self._inputs: Callable[..., object] | None = inputs if takes_rng else None
        if not (self._function or self._inputs):
            raise InputError(f"{path}: no function `reference`. Define reference(**inputs).")

    @property
    def has_answers(self) -> bool:
        return self._function is not None

    def takes(self, param: str) -> bool:
        """Whether the inputs or the answers may depend on it."""
        if self._function and param in inspect.signature(self._function).parameters:
            return True
        return self._inputs_take(param)

    def takes_input(self, name: str) -> bool:
        """Whether the answers may depend on the kernel's argument with this name."""
        named = [*inspect.signature(self._function).parameters.values()] if self._function else []
        return any(each.name == name or each.kind is each.VAR_KEYWORD for each in named)

    def _inputs_take(self, param: str) -> bool:
        named = [*inspect.signature(self._inputs).parameters.values()] if self._inputs else []
        return any(each.name == param or each.kind is each.VAR_KEYWORD for each in named)

    def inputs(self, params: Params, seed: int) -> dict[str, Array]:
        """Calls the user's `inputs(rng, **params)`, if any, with the params that it takes."""
        if self._inputs is None:
            return {}
        taken = {name: value for name, value in params.items() if self._inputs_take(name)}
        with self._as_users_code("inputs(rng, **params)"):
            given = self._inputs(np.random.default_rng(seed), **taken)
            if isinstance(given, Mapping):
                return {name: _as_array(value) for name, value in given.items()}
        raise InputError(
            f"{self._path}: inputs() returned {type(given).__name__}. Return {{name: array}}."
        )

    @property
    def files(self) -> list[Path]:
        """The reference's own file, and those of the modules beside it that it has imported."""
        beside = (getattr(module, "__file__", None) for module in self._modules.values())
        return sorted({Path(self._path), *map(Path, filter(None, beside))})

    def outputs(
        self, inputs: Mapping[str, object], on_request: Mapping[str, object], shapes: OutputShapes
    ) -> dict[str, Array]:
        """Calls the user's `reference`, and returns its outputs in the kernel's dtypes.

        `on_request` holds what is passed only to a function that names it.
        """
        assert self._function
        named = inspect.signature(self._function).parameters
        extras = {name: value for name, value in on_request.items() if name in named}
        with self._as_users_code():
            answer = self._function(**{**extras, **inputs})
        if not isinstance(answer, Mapping) or set(answer) != set(shapes):
            got = list(answer) if isinstance(answer, Mapping) else type(answer).__name__
            wanted = ", ".join(f'"{name}": ...' for name in shapes)
            raise InputError(
                f"{self._path}: reference() returned {got}, not the kernel's outputs. "
                f"Return {{{wanted}}}."
            )
        return {name: self._as_output(name, answer[name], *shapes[name]) for name in shapes}

    def _as_output(self, name: str, value: object, dtype: DType, shape: tuple[int, ...]) -> Array:
        with self._as_users_code():
            array = widened(np.asarray(value))
        is_flat = array.ndim <= 1 and array.size == prod(shape)
        if array.dtype.kind not in "biuf" or not (array.shape == shape or is_flat):
            raise InputError(
                f"{self._path}: '{name}' has shape {array.shape} and type {array.dtype}, but the "
                f"manifest says {shape} and {dtype}. Make the two agree."
            )
        with np.errstate(all="ignore"):
            # Through int64, so that a float beyond the type's range wraps as the kernel's would.
            whole = array.astype(np.int64) if array.dtype.kind == "f" else array
            return (array if is_float(dtype) else whole).astype(numpy_type(dtype))

    @contextmanager
    def _as_users_code(self, call: str = "") -> Iterator[None]:
        """Runs the user's code with its printing sent to stderr, and its errors located."""
        try:
            with (
                _ONE_AT_A_TIME,
                self._importable(),
                redirect_stdout(cast(TextIO, _StdoutOfUsersCode())),
            ):
                yield
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == self._path]
            where = f"{self._path}:{lines[-1]}" if lines else self._path
            usage = f"orch calls {call}" if call else "it gets each input of the manifest by name"
            raise InputError(
                f"{where}: {type(error).__name__}: {error}. Mend the reference; {usage}."
            ) from None

    @contextmanager
    def _importable(self) -> Iterator[None]:
        """Makes the reference and the modules beside it importable within the block.

        They are removed afterwards, since other kernels have modules of the same names.
        """
        folder, before = Path(self._path).parent, dict(sys.modules)
        sys.modules.update(self._modules)
        sys.path.append(str(folder))
        # Bytecode is trusted by its source's size and second, and so can hide an edit.
        wrote_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            yield
        finally:
            sys.dont_write_bytecode = wrote_none
            with suppress(ValueError):
                sys.path.remove(str(folder))
            for name in sys.modules.keys() - before.keys():
                file = getattr(sys.modules[name], "__file__", None) or ""
                if file.startswith(str(folder / name.partition(".")[0])):
                    self._modules[name] = sys.modules[name]
            for name in self._modules:
                sys.modules.pop(name, None)
            sys.modules.update({name: before[name] for name in self._modules if name in before})


def _as_array(value: object) -> Array:
    is_raw = isinstance(value, bytes | bytearray)
    return np.frombuffer(cast(bytes, value), "V1") if is_raw else np.asarray(value)


class _StdoutOfUsersCode:
    """A stdout that goes to stderr for this thread and those that it starts, but for no other."""

    def __init__(self) -> None:
        self._stdout = sys.stdout
        self._others = set(threading.enumerate()) - {threading.current_thread()}

    def __getattr__(self, name: str) -> object:
        is_other = threading.current_thread() in self._others
        return getattr(self._stdout if is_other else sys.stderr, name)
