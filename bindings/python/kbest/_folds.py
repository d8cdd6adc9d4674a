"""cumsum, softmax and log_softmax. A row's bits depend neither on the run nor on the rest of the array."""

from typing import Unpack

from kbest import _native
from kbest._arrays import Array
from kbest._fields import with_options
from kbest._frameworks import framework_of
from kbest._operators import CUMSUM, LOG_SOFTMAX, SOFTMAX


@with_options("CumSumOptions")
def cumsum(x: Array, dim: int = -1, **options: "Unpack[_native.CumSumOptions]") -> Array:
    """The running sums along `dim`. 16-bit floats are summed in float32, and integers wrap around."""
    sums: Array = framework_of(x).run(CUMSUM, x, dim, options)[0]
    return sums


@with_options("SoftmaxOptions")
def softmax(x: Array, dim: int = -1, **options: "Unpack[_native.SoftmaxOptions]") -> Array:
    """The softmax along `dim`. An item of -inf gets 0, even in a row that has no other."""
    probabilities: Array = framework_of(x).run(SOFTMAX, x, dim, options)[0]
    return probabilities


@with_options("SoftmaxOptions")
def log_softmax(x: Array, dim: int = -1, **options: "Unpack[_native.SoftmaxOptions]") -> Array:
    """The log of the softmax along `dim`. An item of -inf stays -inf, even in a row that has no other."""
    log_probs: Array = framework_of(x).run(LOG_SOFTMAX, x, dim, options)[0]
    return log_probs
