"""What a layer's kernel is called: its geometry, then a digest of its files."""

import hashlib
import json
import re
from collections.abc import Mapping

_NAME = re.compile(r"(conv|depthwise|matmul|add|\w+pool)_\d\w+_[0-9a-f]{8}")


def kernel_name(title: str, files: Mapping[str, str]) -> str:
    return f"{title}_{hashlib.sha256(json.dumps(files).encode()).hexdigest()[:8]}"


def is_layer_kernel(name: str) -> bool:
    return bool(_NAME.fullmatch(name))
