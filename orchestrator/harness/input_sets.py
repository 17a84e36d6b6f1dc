"""Further input sets for the check, on which no term of a sum is zero and nothing is rounded."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import ceil, floor, inf, log2, prod, sqrt

import numpy as np

from orchestrator.harness.data import (
    PERIOD,
    SMALLEST,
    Array,
    numpy_type,
    save_data,
    value_range,
    widened,
)
from orchestrator.harness.inputs import Inputs, Values
from orchestrator.harness.margins import FEW_ELEMENTS, UNIT, declared_terms, distance, save_margins
from orchestrator.schema.base import is_float
from orchestrator.schema.errors import InputError
from orchestrator.schema.kernel import Buffer
from orchestrator.schema.layout import InputSet, Rounding

# How many magnitudes an input takes, and over how many sets the terms are shared out. The later
# ones keep longer sums exact, and take more sets to show as much.
_LEVELS = ((4, 1), (2, 1), (1, 1), (1, 2), (1, 4), (1, 8), (1, 16))
_MAX_SETS = 16
# Prime. For sets whose expected outputs are few or stay on the device.
_SHORT_PERIOD = 4093


@dataclass(frozen=True)
class _Family:
    """Input sets of small multiples of a power of two, whose sums and products are exact."""

    inputs: Inputs
    alphabets: Mapping[Buffer, tuple[float, list[int]]]
    """The step of each buffer that is drawn anew, and the multiples of it that it holds."""
    thinned: Buffer
    parts: int
    """Each element of `thinned` is zero in all but one of this many input sets."""
    period: int
    has_few_outputs: bool

    @property
    def grid(self) -> float:
        steps = sorted(step for step, _ in self.alphabets.values())
        return steps[0] * steps[:2][-1]

    def peak(self, terms: float) -> float:
        """Returns, in steps, a likely bound on a sum of products of the two largest buffers."""
        factors = [np.array(multiples, float) for _, multiples in self.alphabets.values()][:2]
        walk = terms / sqrt(min(terms, self.period) * self.parts)
        mean = prod(float(each.mean()) for each in factors)
        variance = prod(float(np.mean(each**2)) for each in factors) - mean**2 / self.parts
        return abs(mean) * terms / self.parts + 4.5 * walk * sqrt(max(variance, 0))

    def draws(self) -> Iterator[Values]:
        # Between two values, a neighbour's is the same half of the time, and two terms cancel.
        has_two_values = any(len(multiples) <= 2 for _, multiples in self.alphabets.values())
        wanted = (8 if self.has_few_outputs else 1) * (2 if has_two_values else 1)
        if all(len(multiples) == 1 for _, multiples in self.alphabets.values()):
            wanted = 1
        for draw in range(min(wanted, _MAX_SETS // self.parts)):
            values = {buffer.name: self._values(buffer, draw) for buffer in self.alphabets}
            whole = values[self.thinned.name]
            part_of = np.floor(self.parts * self.inputs.uniform(self.thinned, 99, whole.size))
            for part in range(self.parts):
                thin = np.where(part_of == part, whole, whole.dtype.type(0))
                yield {**self.inputs.timed, **values, self.thinned.name: thin}

    def _values(self, buffer: Buffer, draw: int) -> Array:
        """Draws a buffer's values from its alphabet.

        Neighbours differ, so that an index that is off by one shows: always, or between two values
        in one of two draws.
        """
        (step, multiples), count = self.alphabets[buffer], min(buffer.elements, self.period)
        stream = 100 + draw if self.has_few_outputs else 100
        fractions = self.inputs.uniform(buffer, stream, count)
        if len(multiples) > 2:
            places = np.cumsum(1 + np.floor(fractions * (len(multiples) - 1)).astype(int))
        else:
            places = np.floor(2 * fractions).astype(int) + draw * np.arange(count)
        chosen = np.array(multiples, float)[places % len(multiples)]
        return np.asarray(chosen * step).astype(numpy_type(buffer.dtype))


def exact_sets(inputs: Inputs, roundings: Mapping[str, Rounding]) -> tuple[InputSet, ...]:
    """Returns input sets on which the reference's outputs are exact, or none if there are none."""
    with suppress(InputError):
        for family in _families(inputs, roundings):
            draws = list(family.draws())
            answers = [inputs.answer(draws[0])]
            grids = _grids(family, answers, roundings)
            if inf not in grids.values() and any(grids.values()):
                answers += map(inputs.answer, draws[1:])
                grids = _grids(family, answers, roundings)
            if inf not in grids.values():
                exact = _without_ties(inputs, draws[0], answers, grids)
                margins = {name: save_margins(grid / 4) for name, grid in exact.items()}
                pairs = zip(draws, answers, strict=True) if exact else ()
                return tuple(_input_set(inputs, *pair, margins, family.grid) for pair in pairs)
    return ()


def candidate_sets(inputs: Inputs, roundings: Mapping[str, Rounding]) -> tuple[InputSet, ...]:
    """Returns input sets that may be exact, for a kernel with no reference.

    The device tries the family with the most values first, and then a plainer one.
    """
    families = list(_families(inputs, roundings))
    chosen = families[:1] + [family for family in families[1:] if family.parts == 1][-1:]
    return tuple(
        _input_set(inputs, values, None, {}, family.grid).model_copy(update={"family": number})
        for number, family in enumerate(chosen)
        for values in family.draws()
    )


def zero_free_set(inputs: Inputs) -> tuple[InputSet, ...]:
    """Returns one input set with no zero among its integers, or none if none is needed.

    Integers are not rounded, but a term with a factor of zero is never missed.
    """
    names = [name for name, (dtype, _) in inputs.shapes.items() if not is_float(dtype)]
    filled = {
        b.name: inputs.timed[b.name] + (inputs.timed[b.name] == 0)
        for b in inputs.buffers
        if _is_any_integer(b) and not inputs.timed[b.name].all()
    }
    if filled and any(declared_terms(inputs, name) >= 2 for name in names):
        with suppress(InputError):
            values = {**inputs.timed, **filled}
            answer = inputs.answer(values) if inputs.reference else None
            return (_input_set(inputs, values, answer, dict.fromkeys(names), 0.0),)
    return ()


def _is_any_integer(buffer: Buffer) -> bool:
    """Whether the buffer holds random integers with no range of their own.

    One with a range may be an index or a count, and is left as it is.
    """
    return not is_float(buffer.dtype) and buffer.init.kind == "random" and buffer.init.low is None


def _families(inputs: Inputs, roundings: Mapping[str, Rounding]) -> Iterator[_Family]:
    """Yields the families whose sums are likely to stay exact, those with the most values first."""
    random = (buffer for buffer in inputs.perturbable if buffer.init.kind == "random")
    drawn = [*random, *filter(_is_any_integer, inputs.buffers)]
    drawn.sort(key=lambda buffer: -buffer.elements)
    with_zero = [b for b in drawn if value_range(b)[0] <= 0 <= value_range(b)[1]]
    has_few_outputs = any(prod(inputs.shapes[name][1]) < FEW_ELEMENTS for name in roundings)
    # Sums drift as inputs repeat, and FP16 has no room for that.
    has_room = all(rounding.unit < UNIT["f16"] for rounding in roundings.values())
    period = _SHORT_PERIOD if has_room and (has_few_outputs or not inputs.reference) else PERIOD
    for magnitudes, parts in _LEVELS:
        if drawn and (parts == 1 or with_zero):
            is_product = len(drawn) > 1 and magnitudes > 1
            alphabets = {buffer: _alphabet(buffer, magnitudes, is_product) for buffer in drawn}
            family = _Family(
                inputs, alphabets, (with_zero or drawn)[0], parts, period, has_few_outputs
            )
            if all(family.peak(r.terms) <= _limit(r, has_few_outputs) for r in roundings.values()):
                yield family


def _alphabet(buffer: Buffer, magnitudes: int, is_small: bool) -> tuple[float, list[int]]:
    """Returns a step, and the multiples of it within the buffer's range to draw from.

    Small values show a kernel that loses its small outputs.
    """
    low, high = value_range(buffer)
    step = 2.0 ** floor(log2(max(abs(low), abs(high)) / magnitudes))
    if buffer.init.low is None and not is_float(buffer.dtype):
        step = 1.0
    elif buffer.init.low is None and is_small:
        step = SMALLEST
    while True:
        multiples = [k for k in range(ceil(low / step), floor(high / step) + 1) if k]
        if multiples:
            least = min(map(abs, multiples))
            return step, [k for k in multiples if abs(k) < least + magnitudes]
        step /= 2


def _limit(rounding: Rounding, has_few_outputs: bool) -> float:
    """Returns the largest output, in steps, that is sure to be exact.

    A partial sum may pass the largest output, and by more where those are few.
    """
    return 1 / rounding.unit / (4 if has_few_outputs else 2)


def _grids(
    family: _Family, answers: Sequence[Values], roundings: Mapping[str, Rounding]
) -> dict[str, float]:
    """Returns what each output is an exact multiple of.

    That is 0 if it is a multiple of nothing, and infinity if it is too large for its type to be
    sure.
    """
    grids = {}
    for name, rounding in roundings.items():
        values = np.concatenate([widened(answer[name]) for answer in answers], dtype=np.float64)
        finest = np.abs(values).max() / _limit(rounding, family.has_few_outputs)
        grid = family.grid
        while grid >= finest and np.any(values % grid):
            grid /= 2
        if grid >= finest:
            grids[name] = grid
        elif np.any(values % family.grid):
            grids[name] = 0.0
        else:
            grids[name] = inf
    return grids


def _without_ties(
    inputs: Inputs, values: Values, answers: Sequence[Values], grids: Mapping[str, float]
) -> dict[str, float]:
    """Returns the grids of the outputs that do not hang on a tie.

    Such inputs are full of ties, which a right kernel may break the other way.
    """
    if not any(grids.values()):
        return {}
    share = 4 * max((UNIT[buffer.dtype] for buffer in inputs.perturbable), default=0)
    moved = inputs.answer(inputs.perturbed(values, share, 0))
    return {
        name: grid
        for name, grid in grids.items()
        if grid
        and distance(moved[name], answers[0][name]).max()
        <= grid / 4 + 8 * share * max(float(np.abs(answer[name]).max()) for answer in answers)
    }


def _input_set(
    inputs: Inputs,
    values: Values,
    answer: Values | None,
    margins: Mapping[str, str | None],
    grid: float,
) -> InputSet:
    """Stores the values, and returns a set that checks the outputs that `margins` names."""
    names, nothing = inputs.shapes, (None,) * len(inputs.shapes)
    if answer is None:
        return InputSet(data=inputs.save(values), expected=nothing, margins=nothing, grid=grid)
    return InputSet(
        data=inputs.save(values),
        expected=tuple(save_data(answer[n] if n in margins else answer[n][:1]) for n in names),
        margins=tuple(margins[n] if n in margins else save_margins(inf) for n in names),
        grid=grid,
    )
