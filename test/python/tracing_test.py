"""A graph that make_fx records gives the right answer for other inputs."""

import gc

import kbest
import numpy as np
import pytest
from backends import normal, stable_topk

pytestmark = pytest.mark.on("torch")

FIRST, SECOND = normal(4, 30), normal(4, 30, seed=1)


@pytest.fixture
def make_fx(xp):
    return pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx


@pytest.mark.parametrize("options", [{}, {"pre_dispatch": True}], ids=str)
def test_topk_among_other_operators(xp, make_fx, options):
    graph = make_fx(lambda x: kbest.topk(x * 2, 4).values + 1, **options)(xp.put(FIRST))
    np.testing.assert_array_equal(xp.get(graph(xp.put(SECOND))), stable_topk(SECOND * 2, 4)[0] + 1)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: kbest.topk(x, np.int64(3), 0, lengths=(x[0] > 0).int() + 2, index_dtype=np.int32),
        lambda x: kbest.sort(x, descending=True, index_dtype=x.int().dtype),
        lambda x: kbest.topk_merge(
            *zip(*(kbest.topk(h, 3) for h in x.chunk(2, 1)), strict=True), 3, offsets=range(0, 30, 15)
        ),
        lambda x: kbest.beam_step(x.view(2, 2, 30), x[:2, :2], 3, temperature=0.7),
        lambda x: kbest.sample(x, top_p=x[:, 0].sigmoid(), seed=2**64 - 1),
    ],
    ids=["topk", "sort", "topk_merge", "beam_step", "sample"],
)
def test_every_operator(xp, make_fx, call):
    graph, x = make_fx(lambda x: tuple(call(x)))(xp.put(FIRST)), xp.put(SECOND)
    for replayed, expected in zip(graph(x), call(x), strict=True):
        assert replayed.dtype == expected.dtype
        np.testing.assert_array_equal(xp.get(replayed), xp.get(expected))


def test_a_replay_writes_its_status_even_if_the_result_is_unused(xp, make_fx):
    def check(logits, status):
        kbest.sample(logits, seed=1, status=status)
        return status * 10

    graph, spoilt = make_fx(check)(xp.put(FIRST), xp.new_status(4)), SECOND.copy()
    graph.graph.eliminate_dead_code()
    graph.recompile()
    spoilt[2, 5] = np.nan
    assert xp.get(graph(xp.put(spoilt), xp.new_status(4))).tolist() == [0, 0, kbest.FaultKind.SCORE * 10, 0]


def test_each_replay_with_no_seed_draws_anew(xp, make_fx):
    logits = xp.put(np.zeros((8, 1000), np.float32))
    graph = make_fx(lambda x: kbest.sample(x).tokens)(logits)
    assert graph(logits).tolist() != graph(logits).tolist()


def test_the_gradient_is_recorded(xp, make_fx):
    def gradient(x):
        return xp.module.autograd.grad(kbest.topk(x, 1).values.sum(), x)[0]

    graph = make_fx(gradient)(xp.put(FIRST).requires_grad_())
    np.testing.assert_array_equal(xp.get(graph(xp.put(SECOND))), np.eye(30)[SECOND.argmax(-1)])


@pytest.mark.parametrize("mode", ["fake", "symbolic"])
def test_tracing_with_no_data(xp, make_fx, mode):
    graph = make_fx(lambda x: kbest.topk(x, 4).values, tracing_mode=mode)(xp.put(FIRST))
    np.testing.assert_array_equal(xp.get(graph(xp.put(SECOND))), stable_topk(SECOND, 4)[0])


def test_a_search_records_its_step_while_it_exists(xp, make_fx):
    searches = [kbest.BeamSearch(1, 30, like=xp.put(FIRST))]
    graph = make_fx(lambda logits: searches[0].step(logits))(xp.put(FIRST))
    graph(xp.put(SECOND))
    assert xp.get(searches[0].step_counts).tolist() == [2]
    with pytest.raises(TypeError, match="not reset"):
        make_fx(lambda logits: searches[0].reset())(xp.put(FIRST))
    searches.clear()
    gc.collect()
    with pytest.raises(ValueError, match="no longer exists"):
        graph(xp.put(SECOND))


@pytest.mark.filterwarnings("ignore")
def test_jit_trace(xp):
    if not hasattr(xp.module.jit, "trace"):
        pytest.skip("this PyTorch has no torch.jit.trace")
    traced = xp.module.jit.trace(lambda x: kbest.topk(x, 4).values, xp.put(FIRST))
    np.testing.assert_array_equal(xp.get(traced(xp.put(SECOND))), stable_topk(SECOND, 4)[0])
