"""How far a right answer may be from the expected one, where the manifest does not say."""

from math import sqrt

from orchestrator.schema.base import DType, is_float
from orchestrator.schema.kernel import Kernel

_EPSILON: dict[DType, float] = {"f16": 2.0**-10, "f32": 2.0**-23, "f64": 2.0**-52}
# In epsilons. The floors leave room for a reference that computes in a wider type.
_FLOOR: dict[DType, int] = {"f16": 4, "f32": 128, "f64": 1024}
_PER_ROOT_OF_TERMS = 4
# However long an FP16 sum is, an error this large is not taken for rounding.
_CEILING = 0.25


def default_margin(kernel: Kernel, dtype: DType, output_elements: int) -> float:
    """A share both of each expected value and of the expected values' root mean square.

    Rounding errors in a sum of K terms, in any order, add up like a random walk: to about
    epsilon * sqrt(K) of a typical result, also where one result happens to be near zero.
    """
    if not is_float(dtype):
        return 0.0
    buffers = kernel.signature.buffers
    floats = [dtype, *(buffer.dtype for buffer in buffers if is_float(buffer.dtype))]
    coarsest = max(floats, key=lambda each: _EPSILON[each])
    if kernel.work is None:
        terms = float(max((buffer.elements for buffer in buffers), default=1))
        terms = max(sqrt(terms), terms / output_elements)
    else:
        terms = kernel.work / output_elements
    epsilons = max(_PER_ROOT_OF_TERMS * sqrt(terms), _FLOOR[coarsest])
    return min(epsilons * _EPSILON[coarsest], _CEILING)
