import kbest
import numpy as np
import pytest
from backends import assert_selects, normal, stable_topk, tied


@pytest.mark.parametrize("dim", [0, -1])
def test_sort_is_stable_and_ascends_by_default(xp, dim):
    host = tied(4, 3000)
    host[1, 7] = np.nan
    n = host.shape[dim]
    assert_selects(xp, kbest.sort(xp.put(host), dim), stable_topk(host, n, dim, largest=False))
    assert_selects(xp, kbest.sort(xp.put(host), dim, descending=True), stable_topk(host, n, dim))


@pytest.mark.parametrize("algorithm", ["block", "merge", "radix"])
def test_every_algorithm(xp, algorithm):
    host = tied(4, 3000)
    result = kbest.sort(xp.put(host), algorithm=algorithm, index_dtype="int32")
    assert_selects(xp, result, stable_topk(host, 3000, largest=False))
    assert xp.get(result.indices).dtype == np.int32


def test_bad_arguments():
    with pytest.raises(ValueError, match="dim is 2"):
        kbest.sort(normal(2, 4), 2)
    with pytest.raises(ValueError, match="'heap' but must be one of"):
        kbest.sort(normal(2, 4), algorithm="heap")


@pytest.mark.on("torch")
def test_the_gradient_undoes_the_sort(xp):
    x = xp.put(np.float32([3, 1, 2])).requires_grad_()
    kbest.sort(x).values.backward(xp.put(np.float32([10, 20, 30])))
    np.testing.assert_array_equal(xp.get(x.grad), [30, 10, 20])


@pytest.mark.parametrize("largest", [True, False])
def test_merged_shards_match_the_whole(xp, largest):
    host = tied(4, 3000)
    shards = [host[:, 1003:], host[:, :3], host[:, 3:1003]]
    parts = [kbest.topk(xp.put(shard), min(8, shard.shape[1]), largest=largest) for shard in shards]
    values, indices = zip(*parts, strict=True)
    result = kbest.topk_merge(values, indices, 8, largest=largest, offsets=[1003, 0, 3])
    assert_selects(xp, result, stable_topk(host, 8, largest=largest))


def test_stacked_shards(xp):
    host = tied(3000, 4)
    values, indices = stable_topk(host.reshape(3, 1000, 4), 8, dim=1)
    offsets = np.arange(3, dtype=np.int32) * 1000
    expected = stable_topk(host, 8, dim=0)
    local = xp.put(indices.astype(np.int32))
    assert_selects(xp, kbest.topk_merge(xp.put(values), local, 8, dim=0, offsets=xp.put(offsets)), expected)
    whole = xp.put(indices.astype(np.int32) + offsets[:, None, None])
    assert_selects(xp, kbest.topk_merge(xp.put(values), whole, 8, dim=0), expected)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"k": 9}, ValueError, "k is 9"),
        ({"k": 2**50}, ValueError, f"k is {2**50}"),
        ({"dim": 2}, ValueError, "dim is 2"),
        ({"offsets": [0]}, ValueError, "offsets has 1 shards but values has 2"),
        ({"offsets": [0, 0.5]}, TypeError, "an item of offsets is of type float"),
        ({"offsets": 4}, TypeError, "offsets is of type int but must be a list"),
        ({"values": []}, ValueError, "no shards"),
        ({"values": normal(4)}, ValueError, r"values has shape \[4\]"),
        ({"indices": []}, ValueError, "indices has 0 shards"),
        ({"indices": None}, TypeError, "indices is of type NoneType"),
        ({"indices": np.zeros((2, 3, 5), np.int64)}, ValueError, "shape"),
    ],
)
def test_bad_merges(change, error, message):
    arguments = {"values": normal(2, 3, 4), "indices": np.zeros((2, 3, 4), np.int64), "k": 2}
    with pytest.raises(error, match=message):
        kbest.topk_merge(**arguments | change)


@pytest.mark.on("torch-cpu")
def test_a_merge_does_not_cut_a_graph(xp):
    values, indices = kbest.topk(xp.put(normal(2, 8)).requires_grad_(), 2)
    with pytest.raises(ValueError, match="topk_merge: values requires grad"):
        kbest.topk_merge([values], [indices], 1)
