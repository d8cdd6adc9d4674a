import contextlib

import kbest
import numpy as np
import pytest
from backends import assert_selects, normal, stable_topk, tied


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int32", "int64"])
def test_every_dtype_matches_a_stable_sort(xp, dtype):
    host = tied(4, 3000, dtype=dtype)
    with contextlib.nullcontext() if xp.has(dtype) else xp.module.enable_x64():
        for largest in (True, False):
            result = kbest.topk(xp.put(host), 8, largest=largest)
            assert_selects(xp, result, stable_topk(host, 8, largest=largest))
            assert xp.get(result.indices).dtype == xp.index_dtype


def test_bfloat16(xp):
    host = tied(4, 3000) / 4
    x = xp.to_bfloat16(host)
    if x is None:
        pytest.skip("ml_dtypes is not installed")
    values, indices = kbest.topk(x, 8)
    expected = stable_topk(host, 8)
    np.testing.assert_array_equal(xp.from_bfloat16(values), expected[0])
    np.testing.assert_array_equal(xp.get(indices), expected[1])


def test_nan_is_greatest_and_zeros_keep_their_sign(xp):
    host = np.array([-0.0, np.nan, 0.0, np.inf, -1], np.float32)
    assert_selects(xp, kbest.topk(xp.put(host), 4), (host[[1, 3, 0, 2]], [1, 3, 0, 2]))


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_any_dim(xp, dim):
    host = tied(5, 5, 5)
    assert_selects(xp, kbest.topk(xp.put(host), 3, dim), stable_topk(host, 3, dim))


@pytest.mark.parametrize("algorithm", ["heap", "radix", "sort"])
def test_every_algorithm(xp, algorithm):
    host = normal(4, 32000)
    assert_selects(xp, kbest.topk(xp.put(host), 8, algorithm=algorithm), stable_topk(host, 8))


def test_unsorted_gives_the_same_items(xp):
    host = normal(4, 3000)
    indices = xp.get(kbest.topk(xp.put(host), 8, sorted=False).indices)
    np.testing.assert_array_equal(np.sort(indices), np.sort(stable_topk(host, 8)[1]))


def test_index_dtype_is_a_name_or_a_dtype(xp):
    x = xp.put(normal(4, 30))
    for dtype in ("int32", np.int32, xp.put(np.zeros(1, np.int32)).dtype):
        assert xp.get(kbest.topk(x, np.int64(8), index_dtype=dtype).indices).dtype == np.int32


def test_empty_results(xp):
    assert xp.get(kbest.topk(xp.put(normal(4, 5)), 0).values).shape == (4, 0)
    assert xp.get(kbest.topk(xp.put(normal(0, 5)), 2).indices).shape == (0, 2)


def test_short_rows_are_padded(xp):
    host = np.array([[1, 2, 3, 4], [1, 2, 3, 4]], np.float32)
    result = kbest.topk(xp.put(host), 2, lengths=xp.put(np.array([1, 3], np.int32)))
    assert_selects(xp, result, (np.array([[1, -np.inf], [3, 2]], np.float32), [[0, -1], [2, 1]]))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"k": 9}, ValueError, r"k is 9 but dim 1 of shape \[4, 8\] has only 8"),
        ({"k": -1}, ValueError, "^topk: k is -1"),
        ({"k": 2**50}, ValueError, "has only 8"),
        ({"k": 2**70}, ValueError, f"k is {2**70}"),
        ({"k": 2.0}, TypeError, "k is of type float but must be an integer"),
        ({"k": None}, TypeError, "k is of type NoneType"),
        ({"k": 2, "dim": 2}, ValueError, "dim is 2"),
        ({"k": 2, "dim": 2**32}, ValueError, f"dim is {2**32}"),
        ({"k": 2, "largest": "no"}, TypeError, "largest is of type str"),
        ({"k": 2, "largest": np.True_}, TypeError, "largest is of type numpy.bool"),
        ({"k": 2, "algorithm": "Sort"}, ValueError, "algorithm is 'Sort' but"),
        ({"k": 2, "algorithm": "quick"}, ValueError, "'quick' but must be one of 'auto', 'heap'"),
        ({"k": 2, "index_dtype": "int16"}, ValueError, "index_dtype is 'int16'"),
        ({"k": 2, "lengths": [1, 2, 3, 4]}, TypeError, "lengths is of type list"),
    ],
)
def test_bad_arguments(xp, arguments, error, message):
    with pytest.raises(error, match=message):
        kbest.topk(xp.put(normal(4, 8)), **arguments)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "uint16", "uint32", "uint64"])
def test_the_whole_range_of_each_integer_is_ranked(xp, dtype):
    raw = np.random.default_rng(1).integers(0, 256, (3, 2400), "uint8")
    host = raw > 250 if dtype == "bool" else raw.view(dtype)
    with contextlib.nullcontext() if xp.has(dtype) else xp.module.enable_x64():
        for largest in (True, False):
            order = np.argsort(~host if largest else host, axis=1, kind="stable")
            for k, result in (
                (80, kbest.topk(xp.put(host), 80, largest=largest)),
                (None, kbest.sort(xp.put(host), descending=largest)),
            ):
                np.testing.assert_array_equal(xp.get(result.indices), order[:, :k])
                np.testing.assert_array_equal(
                    xp.get(result.values), np.take_along_axis(host, order[:, :k], 1)
                )
                assert xp.get(result.values).dtype == dtype


def test_other_dtypes_are_refused(xp):
    # JAX adds a note on a line of its own.
    with pytest.raises(TypeError, match=r"(?m)topk: x has dtype .*complex64 but .* or an integer type$"):
        kbest.topk(xp.put(np.zeros(4, "complex64")), 1)


def test_a_call_owes_nothing_to_the_one_before(xp):
    """Each differs from the one before it in one way, which changes its results or its scratch."""
    host = tied(300, 300)
    x, halves = xp.put(host), xp.put(host.astype(np.float16))
    for array, on_host, k, dim in [
        (x, host, 2, 1),
        (x, host, 2, 1),
        (x, host, 2, 0),
        (x, host, 290, 0),
        (x.T, host.T, 290, 0),
        (x[:, 1:].T, host[:, 1:].T, 290, 0),
        (x, host, 290, 0),
        (halves, host.astype(np.float16), 290, 0),
    ]:
        assert_selects(xp, kbest.topk(array, k, dim), stable_topk(on_host, k, dim))
    for _ in range(2):
        with pytest.raises(ValueError, match="k is 1099511627776"):
            kbest.topk(halves, 2**40, 0)


def test_too_many_axes(xp):
    with pytest.raises(ValueError, match=r"^topk: "):
        kbest.topk(xp.put(np.zeros((1,) * 9, np.float32)), 1)


@pytest.mark.parametrize("dim", [0, -1])
def test_an_array_with_no_axes_is_a_row_of_one(xp, dim):
    x, expected = xp.put(np.float32(7)), (np.array(7, np.float32), np.array(0))
    for result in (
        kbest.topk(x, 1, dim),
        kbest.topk(x, 0, dim),
        kbest.sort(x, dim),
        kbest.kth_value(x, 1, dim),
    ):
        assert_selects(xp, result, expected)
        assert result.indices.shape == ()
    with pytest.raises(ValueError, match="k is 2"):
        kbest.topk(x, 2, dim)
    with pytest.raises(ValueError, match="dim is 1"):
        kbest.topk(x, 1, 1)


def test_the_keywords_of_torch(xp):
    host = tied(4, 30)
    x = xp.put(host)
    assert_selects(xp, kbest.topk(input=x, k=3, axis=0), stable_topk(host, 3, 0))
    assert_selects(xp, kbest.topk(x=x, k=3), stable_topk(host, 3))
    for stable in (True, False, None):
        assert_selects(xp, kbest.sort(input=x, stable=stable, descending=True), stable_topk(host, 30))
    for call, message in (
        (lambda: kbest.topk(x, 3, input=x), "array twice"),
        (lambda: kbest.sort(x, 0, axis=0), "axis twice"),
        (lambda: kbest.sort(x, stable="yes"), "stable is of type str"),
        (lambda: kbest.topk(x), "k is of type NoneType"),
    ):
        with pytest.raises(TypeError, match=message):
            call()


@pytest.mark.on("numpy", "torch", "cupy")
def test_out_receives_the_results_or_is_left_alone(xp):
    host = tied(4, 30)
    values, indices = xp.put(np.zeros((4, 3), np.float32)), xp.put(np.zeros((4, 3), np.int64))
    with pytest.raises(ValueError, match=r"topk: out\[1\] has dtype .*float32 but must have dtype .*int64"):
        kbest.topk(xp.put(host), 3, out=(values, values))
    with pytest.raises(TypeError, match="out must be a tuple of two"):
        kbest.topk(xp.put(host), 3, out=values)
    assert not xp.get(values).any()
    result = kbest.topk(xp.put(host), 3, out=(values, indices))
    assert result.values is values and result.indices is indices
    assert_selects(xp, result, stable_topk(host, 3))


@pytest.mark.on("torch")
def test_tensors_for_out_are_resized_and_may_be_the_input(xp):
    host = tied(4, 30)
    x = xp.put(host).clone()
    out = kbest.topk(x, 1)
    kbest.topk(x, 5, out=out)
    # NumPy reads copies, since a tensor that it has seen can no longer be resized.
    assert_selects(xp, [part.clone() for part in out], stable_topk(host, 5))
    kbest.sort(x, descending=True, out=(x, out.indices))
    assert_selects(xp, (x, out.indices), stable_topk(host, 30))
    with pytest.raises(ValueError, match="requires grad"):
        kbest.topk(x.clone().requires_grad_(), 5, out=out)


@pytest.mark.parametrize("keepdim", [False, True])
@pytest.mark.parametrize(("dim", "largest"), [(0, True), (-1, False)])
def test_kth_value_is_the_last_of_topk(xp, dim, largest, keepdim):
    host = tied(9, 300)
    expected = [part.take([6] if keepdim else 6, dim) for part in stable_topk(host, 7, dim, largest)]
    assert_selects(xp, kbest.kth_value(xp.put(host), 7, dim, largest, keepdim=keepdim), expected)
    with pytest.raises(ValueError, match="kth_value: k is 0"):
        kbest.kth_value(xp.put(host), 0)


@pytest.mark.parametrize(("dim", "largest"), [(0, True), (-1, False)])
def test_the_indices_alone(xp, dim, largest):
    host = tied(9, 3000)
    x, expected = xp.put(host), stable_topk(host, 7, dim, largest)[1]
    np.testing.assert_array_equal(xp.get(kbest.topk_indices(x, 7, dim, largest)), expected)
    unsorted = xp.get(kbest.topk_indices(x, 7, dim, largest, sorted=False, index_dtype="int32"))
    assert unsorted.dtype == np.int32
    np.testing.assert_array_equal(np.sort(unsorted, dim), np.sort(expected, dim))
    with pytest.raises(ValueError, match="k is 3001"):
        kbest.topk_indices(x, 3001)


def test_a_plan_names_the_algorithm_and_makes_the_same_checks(xp):
    x = xp.put(normal(4, 3000))
    plan = kbest.plan_topk(x, 8, algorithm="sort")
    assert plan.algorithm == "sort" and plan.kernel and plan.reason and plan.launch
    assert plan.scratch_bytes >= plan.copy_bytes == 0
    assert kbest.plan_topk(x, 8).algorithm in ("heap", "radix")
    with pytest.raises(ValueError, match="k is 3001"):
        kbest.plan_topk(x, 3001)
