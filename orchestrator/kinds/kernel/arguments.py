"""A manifest's `args`: the buffers and scalars that a kernel is called with."""

from collections.abc import Sequence

from orchestrator.schema.base import DTYPE_BYTES, DType, Model, is_float
from orchestrator.schema.errors import suggest
from orchestrator.schema.kernel import RETURNED, Buffer, Init, Role, Scalar
from orchestrator.workspace.kernels.files import named_file
from orchestrator.workspace.params.scope import Scope
from orchestrator.workspace.words import check_identifier, text_of
from orchestrator.workspace.yaml.node import Node, quote
from orchestrator.workspace.yaml.validation import known_entries, validated

MAX_ARGS = 64
MAX_RANK = 8
MAX_BUFFER_BYTES = 4 << 30
MAX_TOTAL_BYTES = 8 << 30
MAX_PADDING_BYTES = 1 << 20

_NAMED_INITS = {
    "random": Init(),
    "zeros": Init(kind="constant", value=0),
    "ones": Init(kind="constant", value=1),
    "ramp": Init(kind="ramp"),
}
_LARGEST_FLOATS = {
    "f16": 65504.0,
    "bf16": 3.3895313e38,
    "f32": 3.4028235e38,
    "f64": 1.7976931348623157e308,
}


class _Entry(Model):
    name: Node
    dtype: Node
    shape: Node | None = None
    role: Role = "in"
    init: Node | None = None
    offset: Node | None = None
    alias: Node | None = None
    padding: Node | None = None
    value: Node | None = None


class _Range(Model):
    low: Node
    high: Node


class _Given(Model):
    file: Node


def read_arguments(nodes: Sequence[Node], scope: Scope) -> tuple[Buffer | Scalar, ...]:
    args: dict[str, Buffer | Scalar] = {}
    for node in nodes:
        keys = known_entries(node, _Entry.model_fields)
        entry = None if _is_null(keys) else validated(node, _Entry)
        name = check_identifier(text_of(keys["name"]), keys["name"])
        if name in args or name == RETURNED:
            raise keys["name"].error(f"{quote(name)} is taken. Give each argument its own name.")
        if entry is None:
            args[name] = Scalar(name=name, dtype="u64", value=0, is_null=True)
        elif entry.value:
            args[name] = _scalar(name, entry, entry.value, scope)
        else:
            earlier = {key: arg for key, arg in args.items() if isinstance(arg, Buffer)}
            args[name] = _buffer(name, entry, scope, earlier)
        check_limits(list(args.values()), node)
    return tuple(args.values())


def _is_null(keys: dict[str, Node]) -> bool:
    said = (keys[key].value for key in ("value", "role") if key in keys)
    is_null = any(word in ("null", "Null", "NULL", "nullptr", "~") for word in said)
    return is_null and "name" in keys and keys.keys() <= {"name", "dtype", "value", "role"}


def check_limits(args: Sequence[Buffer | Scalar], at: Node) -> None:
    if len(args) > MAX_ARGS:
        raise at.error(f"a kernel can have {MAX_ARGS} arguments. Join some into one buffer.")
    buffers = [arg for arg in args if isinstance(arg, Buffer)]
    for buffer in buffers:
        if len(buffer.shape) > MAX_RANK:
            raise at.error(f"{buffer.name} has over {MAX_RANK} dimensions. Join some of them.")
        if buffer.offset + buffer.size_bytes > MAX_BUFFER_BYTES:
            raise at.error(
                f"{buffer.name} of shape {list(buffer.shape)} and offset {buffer.offset} is over "
                f"the limit of {MAX_BUFFER_BYTES >> 30} GiB for a buffer. Use a smaller size."
            )
    if sum(buffer.size_bytes for buffer in buffers if not buffer.alias) > MAX_TOTAL_BYTES:
        raise at.error(
            f"together the buffers pass the limit of {MAX_TOTAL_BYTES >> 30} GiB. "
            "Use a smaller size."
        )


def _scalar(name: str, entry: _Entry, value: Node, scope: Scope) -> Scalar:
    of_buffers = (entry.shape, entry.init, entry.offset, entry.alias, entry.padding)
    if any(of_buffers) or entry.role != "in":
        raise value.error(
            f"a value makes {name} a scalar input, which has only a name and a dtype besides. "
            "To fill a buffer, use 'init'; for a scalar output, use 'returns'."
        )
    dtype = scope.dtype(entry.dtype)
    return Scalar(name=name, dtype=dtype, value=_element(value, dtype, scope))


def _buffer(name: str, entry: _Entry, scope: Scope, earlier: dict[str, Buffer]) -> Buffer:
    if entry.shape is None:
        raise entry.name.error(f"give {name} a 'shape' if it is a buffer, or else a 'value'.")
    if entry.init and entry.role in ("out", "result", "scratch"):
        raise entry.init.error(f"{name} is only written. Remove this, or give it 'role: inout'.")
    dtype = scope.dtype(entry.dtype)
    offset = scope.whole_number(entry.offset, 0) if entry.offset else 0
    base = _aliased(entry.alias, earlier) if entry.alias else None
    if entry.alias and base and "scratch" in (entry.role, base.role):
        raise entry.alias.error("a scratch buffer shares its memory with no other. Remove this.")
    if placement := entry.offset or entry.alias:
        if entry.role == "result":
            raise placement.error("the kernel allocates a result. Remove this, or use 'role: out'.")
        if (start := offset + (base.offset if base else 0)) % DTYPE_BYTES[dtype]:
            raise placement.error(
                f"{name} would start at byte {start}. Offsets are in bytes: give a multiple of "
                f"{DTYPE_BYTES[dtype]}, the size of {dtype}."
            )
    padding = scope.whole_number(entry.padding, 0) if entry.padding else 0
    if entry.padding and entry.role == "result":
        raise entry.padding.error("the kernel allocates a result. Remove this, or use 'role: out'.")
    if entry.padding and padding > MAX_PADDING_BYTES:
        raise entry.padding.error(
            f"{padding} bytes is over the limit of {MAX_PADDING_BYTES >> 20} MiB. "
            f"Give {name} a larger shape."
        )
    return Buffer(
        name=name,
        dtype=dtype,
        shape=tuple(scope.whole_number(size, 1) for size in entry.shape.items),
        role=entry.role,
        init=_init(entry.init, dtype, scope) if entry.init else Init(),
        offset=offset,
        padding=padding,
        alias=base.name if base else None,
    )


def _aliased(node: Node, earlier: dict[str, Buffer]) -> Buffer:
    name = text_of(node)
    bases = {key: b for key, b in earlier.items() if b.role != "result" and not b.alias}
    if name not in bases:
        raise node.error(
            f"{quote(name)} must be an earlier buffer that is neither a result nor an alias. "
            f"{suggest(name, bases)}"
        )
    return bases[name]


def _init(node: Node, dtype: DType, scope: Scope) -> Init:
    if isinstance(node.value, dict):
        if "file" in known_entries(node, ("low", "high", "file")):
            file = named_file(validated(node, _Given).file, scope)
            return Init(kind="given", file=file.path, file_sha256=file.sha256)
        ends = validated(node, _Range)
        low, high = _element(ends.low, dtype, scope), _element(ends.high, dtype, scope)
        if low >= high:
            raise node.error(f"low is {low} and high is {high}. Make low the smaller.")
        return Init(low=low, high=high)
    word = text_of(node)
    if word.isidentifier() and word not in scope.params and word not in scope.bound:
        if word.lower() not in _NAMED_INITS:
            raise node.error(f"{quote(word)} is not known. {suggest(word, _NAMED_INITS)}")
        return _NAMED_INITS[word.lower()]
    return Init(kind="constant", value=_element(node, dtype, scope))


def _element(node: Node, dtype: DType, scope: Scope) -> int | float:
    """Reads a number, and raises unless `dtype` can hold it."""
    number = scope.number(node)
    if is_float(dtype):
        if abs(number) > (largest := _LARGEST_FLOATS[dtype]):
            raise node.error(f"{scope.show(node)}. For {dtype}, stay within ±{largest:g}.")
        return float(number)
    count = 256 ** DTYPE_BYTES[dtype]
    low = 0 if dtype.startswith("u") else -count // 2
    if number != int(number) or not low <= number < low + count:
        raise node.error(
            f"{scope.show(node)}. For {dtype}, give a whole number from {low} to {low + count - 1}."
        )
    return int(number)
