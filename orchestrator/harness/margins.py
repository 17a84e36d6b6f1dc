"""How far rounding can move each element of an output. docs/method/checking.md has the reasons.

c/oracle.c does the same on the device for a kernel with no reference: change both together.
"""

from collections.abc import Mapping
from contextlib import suppress
from math import prod, sqrt

import numpy as np

from orchestrator.harness.data import PERIOD, Array, repeated, save_data, value_range, widened
from orchestrator.harness.inputs import Inputs, Values
from orchestrator.schema.base import DType, is_float
from orchestrator.schema.errors import InputError
from orchestrator.schema.kernel import Buffer
from orchestrator.schema.layout import Rounding

UNIT: dict[DType, float] = {"f16": 2.0**-11, "bf16": 2.0**-8, "f32": 2.0**-24, "f64": 2.0**-53}
# In units. They leave room for approximate functions, and for sums kept in the inputs' type.
_LEAST: dict[DType, int] = {"f16": 8, "bf16": 4, "f32": 256, "f64": 2048}
# Fast math flushes denormals to zero, but for those of FP16.
_TINY: dict[DType, float] = {
    "f16": 2.0**-23,
    "bf16": 2.0**-126,
    "f32": 2.0**-126,
    "f64": 2.0**-1022,
}
FEW_ELEMENTS = 32
_DRAWS = 7
_PROBES = 3
_LARGEST_MOVE = 1 / 8
_MOST_RAISED = 4
_ENOUGH_PEERS = 8


def rounding_of(inputs: Inputs, name: str) -> Rounding | None:
    """Returns what is known of an output's rounding. None for integers, or with a `tolerance`."""
    dtype, _ = inputs.shapes[name]
    if not is_float(dtype) or inputs.kernel.tolerance:
        return None
    floats = [buffer for buffer in inputs.buffers if is_float(buffer.dtype)]
    coarsest = max([dtype, *(buffer.dtype for buffer in floats)], key=UNIT.__getitem__)
    sizes = [max(map(abs, value_range(buffer))) for buffer in inputs.perturbable]
    return Rounding(
        terms=declared_terms(inputs, name),
        unit=UNIT[dtype],
        least_share=_LEAST[coarsest] * UNIT[coarsest],
        spread=min(map(_spread, floats), default=0.0),
        input_size=max(max(sizes, default=0) / sqrt(3), 1.0),
    )


def declared_terms(inputs: Inputs, name: str) -> float:
    """Returns the length of the sum behind one element, as far as the manifest tells."""
    elements, work = prod(inputs.shapes[name][1]), inputs.kernel.work
    if work is not None:
        return max(work / elements, 1.0)
    largest = max((buffer.elements for buffer in inputs.buffers), default=1)
    return max(largest / elements, 1.0 if inputs.perturbable else sqrt(largest))


def _spread(buffer: Buffer) -> float:
    if buffer.init.kind == "random" or buffer.init.low is not None:
        low, high = value_range(buffer)
        return min((high - low) / max(abs(low), abs(high)), 1.0)
    return float(buffer.init.kind == "constant" and buffer.init.value == 0)


def _relative_error(rounding: Rounding) -> float:
    """Returns the relative error that a sum is granted.

    Errors add up as a random walk does, but where the inputs repeat, so do they.
    """
    terms = rounding.terms
    return rounding.least_share + 4 * rounding.unit * terms / sqrt(min(terms, PERIOD))


def _bias(rounding: Rounding) -> float:
    """Returns the relative error from roundings that do not cancel.

    Once a sum's last place is as coarse as its terms differ, they all round the same way.
    """
    worst = rounding.terms * rounding.unit
    return worst / 2 * (min(4 * worst / rounding.spread, 1) if rounding.spread else 1)


def hidden_terms(rounding: Rounding) -> float:
    """Returns about how many typical terms of a sum fit in its margin."""
    terms = rounding.terms
    return (
        1.7 * _relative_error(rounding) * sqrt(terms) + _bias(rounding) * terms
        if terms >= 2
        else 0.0
    )


def with_probed_terms(
    inputs: Inputs, expected: Values, roundings: Mapping[str, Rounding]
) -> dict[str, Rounding]:
    """Returns the roundings with each sum's length as measured on the reference.

    `work` does not show the long sum behind each element of a softmax or a scan. Changing one input
    does: what it reaches, times the number of inputs, is what all outputs depend on.
    """
    terms = {name: rounding.terms for name, rounding in roundings.items()}
    # A change by one term in thousands would be lost in FP16.
    shapes = {n: ("f32" if "f16" in d else d, shape) for n, (d, shape) in inputs.shapes.items()}
    with suppress(InputError):
        before = expected if shapes == inputs.shapes else inputs.answer(inputs.timed, shapes)
        for buffer in sorted(inputs.perturbable, key=lambda b: -b.elements)[:_PROBES]:
            values = repeated(inputs.timed[buffer.name], buffer.elements).copy()
            (low, high), middle = value_range(buffer), buffer.elements // 2
            far, value = max(low, high, key=abs), float(values[middle])
            values[middle] = np.clip(value / 4, low, high) if abs(value) > abs(far) / 2 else far
            after = inputs.answer({**inputs.timed, buffer.name: values}, shapes)
            for name in terms:
                old, new = _same_length(before[name], after[name])
                reached = np.count_nonzero((old != new) & np.isfinite(old)) / old.size
                terms[name] = max(terms[name], reached * buffer.elements)
    return {name: r.model_copy(update={"terms": terms[name]}) for name, r in roundings.items()}


def margins_of(
    inputs: Inputs, expected: Values, roundings: Mapping[str, Rounding]
) -> dict[str, Array]:
    """Returns the margin of each element of each output, from the reference on perturbed inputs."""
    # As large as the errors in question, so that a kink or a step within their reach shows.
    move = min(max(map(_relative_error, roundings.values())), _LARGEST_MOVE)
    changes: dict[str, Array] = {name: np.zeros(1) for name in roundings}
    halved: Values = {}
    # A reference may refuse any inputs but those that its manifest gives.
    with suppress(InputError):
        for draw in range(_DRAWS if inputs.perturbable else 0):
            answer = inputs.answer(inputs.perturbed(inputs.timed, move, draw))
            for name in changes:
                changes[name] = np.maximum(
                    *_same_length(changes[name], distance(answer[name], expected[name]))
                )
        halves = {b.name: inputs.timed[b.name] / 2 for b in inputs.perturbable}
        halved = inputs.answer({**inputs.timed, **halves}) if halves else {}
    margins = {}
    for name, rounding in roundings.items():
        dtype, shape = inputs.shapes[name]
        size, reach = _same_length(distance(expected[name], np.zeros(1)), changes[name] / move)
        scale = _scale(size, reach, prod(shape))
        margin = _relative_error(rounding) * (scale + size / 2) + _TINY[dtype]
        margin += _bias(rounding) * np.maximum(size - 4 * reach, 0)
        if not (halved and _scales_with_inputs(expected[name], halved[name], dtype)):
            # It may cancel against a constant, as 1 + tanh(x) does, which no moved input shows.
            margin += 2 * rounding.unit * min(size.max(), rounding.input_size)
        margins[name] = margin
    return margins


def _scale(size: Array, reach: Array, elements: int) -> Array:
    """Estimates the size of what is summed into each element.

    A few draws can fall short by chance, so an element is raised towards the typical one, but never
    far beyond its own size.
    """
    if not reach.any():
        return np.full(size.size, _typical(size) * (16 if elements < FEW_ELEMENTS else 2))
    own, typical = np.where(reach > 0, reach, size), 1.3 * _typical(reach)
    raised = np.where(own > 0, np.clip(typical, reach, _MOST_RAISED * own), typical)
    return raised * (2 if elements < _ENOUGH_PEERS else 1)


def _typical(sizes: Array) -> float:
    """Returns the geometric mean of the sizes above 0, which a few huge ones do not sway."""
    return float(np.exp(np.log(sizes[sizes > 0]).mean())) if sizes.any() else 0.0


def _scales_with_inputs(whole: Array, halved: Array, dtype: DType) -> bool:
    whole, halved = _same_length(whole.astype(np.float64), halved.astype(np.float64))
    factor = 2 ** np.round(np.log2(np.abs(whole).max() / np.abs(halved).max()))
    return np.allclose(halved, whole / factor, 4 * UNIT[dtype], _TINY[dtype])


def distance(one: Array, other: Array) -> Array:
    """Returns the absolute difference of each pair of elements, or 0 where either is not finite."""
    difference = np.abs(np.subtract(*_same_length(one, other), dtype=np.float64))
    return np.nan_to_num(difference, copy=False, posinf=0)


def _same_length(one: Array, other: Array) -> tuple[Array, Array]:
    size = max(one.size, other.size)
    return widened(repeated(one, size)), widened(repeated(other, size))


def save_margins(margins: Array | float) -> str:
    """Stores the top 16 bits of each margin as a double, rounded up, and returns the hash."""
    bits = np.atleast_1d(np.asarray(margins, np.float64)).view(np.uint64)
    return save_data(((bits + np.uint64(2**48 - 1)) >> np.uint64(48)).astype("<u2"))
