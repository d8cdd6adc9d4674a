"""cumsum, softmax and log_softmax."""

import kbest
import numpy as np
import pytest
from backends import log_softmax, normal, tied


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("dim", [0, -1])
@pytest.mark.parametrize("dtype", ["float32", "int8", "int32"])
def test_cumsum(xp, dtype, dim, exclusive):
    host = tied(40, 300, dtype=dtype)
    sums = xp.get(kbest.cumsum(xp.put(host), dim, exclusive=exclusive))
    assert sums.dtype == (np.float32 if dtype == "float32" else xp.index_dtype)
    np.testing.assert_array_equal(sums, host.cumsum(dim) - host * exclusive)


@pytest.mark.parametrize("dim", [0, -1])
def test_softmax_and_its_log(xp, dim):
    host = normal(40, 300) + 1000
    expected = log_softmax(host.swapaxes(dim, -1)).swapaxes(dim, -1)
    np.testing.assert_allclose(xp.get(kbest.log_softmax(xp.put(host), dim)), expected, atol=1e-5)
    np.testing.assert_allclose(xp.get(kbest.softmax(xp.put(host), dim)), np.exp(expected), rtol=1e-5)


def test_a_masked_row_has_no_nan(xp):
    x = xp.put(np.float32([[0, -np.inf], [-np.inf, -np.inf]]))
    assert xp.get(kbest.softmax(x)).tolist() == [[1, 0], [0, 0]]
    assert xp.get(kbest.log_softmax(x)).tolist() == [[0, -np.inf], [-np.inf, -np.inf]]


@pytest.mark.parametrize(("fold", "scalar"), [(kbest.cumsum, 3), (kbest.softmax, 1), (kbest.log_softmax, 0)])
def test_the_dtype_of_the_result(xp, fold, scalar):
    half = xp.put(np.float16(3))
    assert xp.get(fold(half)).dtype == np.float16
    for dtype in ("float32", np.float32, xp.put(np.float32(0)).dtype):
        result = xp.get(fold(half, dtype=dtype))
        assert (result.dtype, result.tolist()) == (np.float32, scalar)
    with pytest.raises(ValueError, match=f"^{fold.__name__}: .*int32"):
        fold(half, dtype="int32")
    with pytest.raises(TypeError, match=f"^{fold.__name__}: dtype is complex64"):
        fold(half, dtype="complex64")
