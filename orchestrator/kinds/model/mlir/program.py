"""Writes steps.h for c/mlir.c: where every value lies, and the calls of the steps in order."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod

from onnx import helper

from orchestrator.kinds.model.driver import c_string
from orchestrator.kinds.model.mlir import layers
from orchestrator.kinds.model.mlir.memory import Life, aligned, planned
from orchestrator.kinds.model.mlir.partition import NO_BORDER, Border, Glue, Layer, Partition
from orchestrator.kinds.model.prepare.model import DERIVED, WEIGHTS
from orchestrator.kinds.model.prepare.weights import Place
from orchestrator.networks.kernels.draft import Draft
from orchestrator.schema.build import Step
from orchestrator.schema.errors import BuildError
from orchestrator.schema.roofline import Workload

_FILES = (WEIGHTS, DERIVED)
_LEAST_SCRATCH_BYTES = 256 << 20


class Program:
    def __init__(
        self,
        partition: Partition,
        drafts: Mapping[int, Draft],
        inputs: Sequence[str],
        stored: Mapping[str, Place],
    ) -> None:
        """`drafts` are by the number of their step."""
        self._partition, self._drafts, self._stored = partition, drafts, stored
        self._values, self._packed_bytes = partition.flow.values, 0
        self._homes = {name: f"in[{at}].data" for at, name in enumerate(inputs)}
        self._declarations: list[str] = []
        self._loading: list[str] = []
        self.files: set[str] = set()
        lives = self._lives()
        for at, name in enumerate(partition.results):
            if lives.pop(root := partition.root(name), None):
                self._homes[root] = f"out[{at}].data"
        offsets, self._arena_bytes = planned(lives)
        self._homes |= {name: f"arena + {offset}" for name, offset in offsets.items()}

    def header(self, symbols: Sequence[str]) -> str:
        """`symbols` are the steps' functions."""
        body: list[str] = []
        for at, (step, symbol) in enumerate(zip(self._partition.steps, symbols, strict=True)):
            body += (
                self._layer(at, step, symbol)
                if isinstance(step, Layer)
                else self._glue(step, symbol)
            )
            body.append(f"end_step(thread, ends_ns + {at});")
        for at, name in enumerate(self._partition.results):
            if (home := self._address(name)) != f"out[{at}].data":
                body.append(f"if (!thread) memcpy(out[{at}].data, {home}, out[{at}].bytes);")
        mapping = [
            f'files[{at}] = map_file("{name}", file_bytes + {at});'
            for at, name in enumerate(_FILES)
            if name in self.files
        ]
        # Only the pages that are touched take memory.
        scratch_bytes = max([_LEAST_SCRATCH_BYTES, *map(self._temporaries, self._partition.steps)])
        return "\n".join([
            f"#define STEPS {len(symbols)}",
            f"#define ARENA_BYTES {self._arena_bytes}",
            f"#define PACKED_BYTES {self._packed_bytes}",
            f"#define SCRATCH_BYTES {scratch_bytes}",
            *dict.fromkeys(self._declarations),
            _function("load_weights(void)", [*mapping, *self._loading]),
            _function("run_steps(long thread, uint64_t *ends_ns)", body),
        ])  # fmt: skip

    def steps(self) -> Iterator[Step]:
        for step in self._partition.steps:
            read, written = (sum(map(self._size, names)) for names in (step.inputs, step.outputs))
            if isinstance(step, Glue) and "Gather" in step.ops:
                read = sum(min(self._size(name), written) for name in step.inputs)
            workload = Workload(
                dtype="f32",
                work=layers.macs_of(step) if isinstance(step, Layer) else 0,
                read_bytes=read,
                write_bytes=written,
                update_bytes=0,
                working_set_bytes=read + written,
            )
            name = step.name.removesuffix(" (channels last)").removesuffix("/MatMulAddFusion")
            yield Step(name=name, ops=tuple(step.ops), workload=workload)

    def _lives(self) -> dict[str, Life]:
        lives: dict[str, Life] = {}
        for at, step in enumerate(self._partition.steps):
            for name in map(self._partition.root, step.inputs):
                if name in lives:
                    lives[name] = lives[name]._replace(last=at)
            for name in step.outputs:
                lives[name] = Life(at, at, prod(self._stored_shape(name)) * self._item_bytes(name))
            if isinstance(step, Layer) and step.weights and not self._is_constant(step.weights):
                size_bytes = layers.packing_of(step, self._drafts[at]).size_bytes
                lives[f"{step.output} (packed)"] = Life(at, at, size_bytes)
        return lives

    def _glue(self, glue: Glue, symbol: str) -> list[str]:
        addresses = [*map(self._address, (*glue.inputs, *glue.outputs))]
        return [f"if (!thread) {self._call(symbol, addresses, False)}"]

    def _layer(self, at: int, layer: Layer, symbol: str) -> Iterator[str]:
        draft, batches = self._drafts[at], layers.batches_of(layer)
        if any(border := self._partition.borders.get(layer.output, NO_BORDER)):
            *sides, channels = self._stored_shape(layer.output)
            arguments = ", ".join(map(str, (*sides, 4 * channels, *border)))
            yield f"if (!thread) clear_border({self._address(layer.output)}, {arguments});"
        addresses = {
            "image": self._inside(layer.image, layer.pads),
            "output": self._inside(layer.output),
        }
        if layer.weights:
            addresses["weights"], packing = self._packed(layer, draft)
            yield from packing
        if layer.bias:
            addresses["bias"] = self._address(layer.bias)
        if layer.residual:
            addresses["residual"] = self._inside(layer.residual)
        ordered = [
            addresses[name] + f" + batch * {buffer.size_bytes}" * (batches > 1 and name != "bias")
            for name, buffer in draft.buffers.items()
        ]
        is_shared = draft.template != "pool"
        head = f"for (long batch = 0; batch < {batches}; batch++) " * (batches > 1)
        yield "if (!thread) " * (not is_shared) + head + self._call(symbol, ordered, is_shared)

    def _packed(self, layer: Layer, draft: Draft) -> tuple[str, list[str]]:
        """Weights are packed once, as the model is loaded, and an activation in every run."""
        assert layer.weights
        packing, is_constant = layers.packing_of(layer, draft), self._is_constant(layer.weights)
        home = (
            f"packed + {self._packed_bytes}"
            if is_constant
            else self._homes[f"{layer.output} (packed)"]
        )
        sizes, steps = (", ".join(map(str, each)) for each in (packing[:-1], packing.steps))
        call = f"pack({home}, {self._address(layer.weights)}, {sizes}, (struct steps){{{steps}}});"
        if not is_constant:
            return home, [f"if (!thread) {call}", "meet();"]
        self._packed_bytes += aligned(packing.size_bytes)
        self._loading += [call, "forget_files();"]
        return home, []

    def _call(self, symbol: str, addresses: Sequence[str], is_shared: bool) -> str:
        types = ["struct memref *"] * len(addresses) + ["long", "long"] * is_shared
        self._declarations.append(f"void {symbol}({', '.join(types)});")
        arguments = [*(f"AT({each})" for each in addresses), *["thread", "threads"] * is_shared]
        return f"{symbol}({', '.join(arguments)});"

    def _inside(self, name: str, pads: Border = NO_BORDER) -> str:
        """The address of its first pixel, less the padding that the reader expects before that."""
        if not any(border := self._partition.borders.get(name, NO_BORDER)):
            return self._address(name)
        *_, width, channels = self._stored_shape(name)
        pixels = (border[0] - pads[0]) * width + border[1] - pads[1]
        return f"{self._address(name)} + {4 * channels * pixels}"

    def _address(self, name: str) -> str:
        root = self._partition.root(name)
        if place := self._stored.get(root):
            self.files.add(place.file)
            return f"files[{_FILES.index(place.file)}] + {place.offset}"
        if root not in self._homes:
            if (data := self._values[root].data) is None:
                raise BuildError(f"MLIR cannot take '{root}', which is no plain tensor.")
            self._homes[root] = f"small{len(self._homes)}"
            text = c_string(data.tobytes())
            self._declarations.append(
                f"static _Alignas(64) const char {self._homes[root]}[] = {text};"
            )
        return self._homes[root]

    def _is_constant(self, name: str) -> bool:
        root = self._partition.root(name)
        return root in self._stored or self._values[root].data is not None

    def _stored_shape(self, name: str) -> tuple[int, ...]:
        shape = self._partition.flow.shape(name)
        if not any(border := self._partition.borders.get(name, NO_BORDER)):
            return shape
        top, left, bottom, right = border
        return shape[0], shape[1] + top + bottom, shape[2] + left + right, shape[3]

    def _item_bytes(self, name: str) -> int:
        return int(helper.tensor_dtype_to_np_dtype(self._values[name].type).itemsize)

    def _size(self, name: str) -> int:
        return prod(self._partition.flow.shape(name)) * self._item_bytes(name)

    def _temporaries(self, step: Layer | Glue) -> int:
        """A generous bound: an operator may take several, and of indices for bytes."""
        nodes = step.nodes if isinstance(step, Glue) else []
        names = (name for node in nodes for name in (*node.input, *node.output) if name)
        return sum(32 * prod(self._partition.flow.shape(name)) for name in names)


def _function(head: str, lines: Sequence[str]) -> str:
    return "\n".join([f"static void {head} {{", *(f"  {line}" for line in lines), "}\n"])
