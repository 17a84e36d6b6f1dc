"""The lines by which a convolution adds a bias and a residual, clips, and shares out its work."""

from dataclasses import replace

import numpy as np

from orchestrator.networks.kernels.draft import Draft, Fit, Memref, template


def fused(draft: Draft, fit: Fit) -> Draft:
    """Its output is (N, H, W, group, filter)."""
    *given, (_, output) = draft.buffers.items()
    more, lines, last = {}, [], "%sum"
    if fit.has_bias:
        more["bias"] = Memref(output.shape[3:], output.element)
    if fit.residual:
        more["residual"] = Memref(
            (output.shape[0], *fit.residual, *output.shape[3:]), output.element
        )
    for name, buffer in more.items():
        place = "%group, %filter" if name == "bias" else "%n, %y, %x, %group, %filter"
        lines += [
            f"%{name}_here = vector.load %{name}[{place}] : {buffer}, !Sum",
            f"%with_{name} = arith.addf {last}, %{name}_here : !Sum",
        ]
        last = f"%with_{name}"
    for name, test, limit in zip(("low", "high"), ("olt", "ogt"), fit.limits, strict=True):
        if limit is not None:
            bits = f"{int(np.float32(limit).view(np.uint32)):#010x}"
            lines += [
                f"%{name} = arith.constant dense<{bits}> : !Sum",
                f"%too_{name} = arith.cmpf {test}, {last}, %{name} : !Sum",
                f"%not_{name} = arith.select %too_{name}, %{name}, {last} : !Mask, !Sum",
            ]
            last = f"%not_{name}"
    values = {
        "MORE": "".join(f", %{name}: {buffer}" for name, buffer in more.items()),
        "THREADS": ", %thread: index, %threads: index" if fit.is_shared else "",
        "SHARE": template("share" if fit.is_shared else "alone", {}).strip(),
        "FUSED": "".join(f"{line}\n      " for line in lines),
        "LAST": last,
    }
    buffers = {**dict(given), **more, "output": output}
    return replace(draft, buffers=buffers, values={**draft.values, **values})
