"""An MLIR source's large constants, as a source of their own that only the assembler reads."""

import hashlib
from pathlib import Path

from orchestrator.harness.data import data_path, has_data
from orchestrator.mlir.weights import ALIGNMENT, WeightsError, separated
from orchestrator.schema.kernel import Source
from orchestrator.system.files import write_atomically
from orchestrator.workspace.kernels.sources import MAX_SOURCE_BYTES
from orchestrator.workspace.yaml.node import Node

_SECTION = "#ifdef __APPLE__\n.const\n#else\n.section .rodata\n#endif\n"


def with_weights_apart(source: Source) -> list[Source]:
    """Returns the source, and then one with its weights if it is MLIR that has any."""
    if source.language != "mlir":
        return [source]
    try:
        text, data = separated(source.text)
    except WeightsError as error:
        raise Node("", Path(source.path), error.line).error(str(error)) from None
    if len(text) > MAX_SOURCE_BYTES:
        raise Node("", Path(source.path), 1).error(
            f"apart from its weights, it is larger than the limit of {MAX_SOURCE_BYTES >> 20} MiB. "
            "Have large constants written in hexadecimal, or pass them as arguments."
        )
    slim = source.model_copy(update={"text": text})
    if not data:
        return [slim]
    assembly = _SECTION + "".join(_definition(*each) for each in data.items())
    # `.incbin` looks beside its source, so the text names no folder of this machine's.
    return [slim, Source(language="asm", path=str(data_path("weights.S")), text=assembly)]


def _definition(symbol: str, content: bytes) -> str:
    sha256 = hashlib.sha256(content).hexdigest()
    if not has_data(sha256):
        write_atomically(data_path(sha256), content)
    # Mach-O's symbols start with an underscore.
    labels = "".join(f".globl {name}\n{name}:\n" for name in (symbol, f"_{symbol}"))
    return f'.balign {ALIGNMENT}\n{labels}.incbin "{sha256}"\n'
