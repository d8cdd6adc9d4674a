"""Calls through XLA: under jit, vmap, grad and shard_map they give what NumPy calls give."""

import subprocess
from pathlib import Path

import kbest
import numpy as np
import pytest
from backends import normal
from calls import CALLS, DIFFERENTIABLE
from processes import run_python

pytestmark = pytest.mark.on("jax")

FIRST, SECOND = normal(4, 30), normal(4, 30, seed=1)


@pytest.fixture
def jax(xp):
    with xp.module.default_device(xp.device):
        yield xp.module


def assert_close(xp, results, expected):
    for result, wanted in zip(results, expected, strict=True):
        assert result.shape == wanted.shape
        np.testing.assert_allclose(xp.get(result), wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", CALLS)
def test_jit(xp, jax, name):
    compiled = jax.jit(CALLS[name])
    for host in (FIRST, SECOND):
        assert_close(xp, compiled(xp.put(host)), CALLS[name](host))
    assert "callback" not in compiled.lower(xp.put(FIRST)).as_text()


def test_calls_that_need_scratch_in_a_loop(xp, jax):
    def body(_, x):
        return -kbest.sort(x).values

    host = normal(2, 100_000)
    result = jax.jit(lambda x: jax.lax.fori_loop(0, 3, body, x))(xp.put(host))
    np.testing.assert_array_equal(xp.get(result), -np.sort(host))


def test_stacked_shards(xp, jax):
    values, indices = kbest.topk(normal(3, 4, 30), 5, index_dtype="int32")
    merge = jax.jit(lambda *stacks: kbest.topk_merge(*stacks, 6, offsets=np.arange(0, 90, 30)))
    expected = kbest.topk_merge(values, indices, 6, offsets=[0, 30, 60])
    assert_close(xp, merge(xp.put(values), xp.put(indices)), expected)


@pytest.mark.parametrize("name", CALLS)
def test_vmap(xp, jax, name):
    batch = normal(4, 3, 30)
    expected = [np.stack(parts) for parts in zip(*map(CALLS[name], batch.swapaxes(0, 1)), strict=True)]
    assert_close(xp, jax.vmap(CALLS[name], in_axes=1)(xp.put(batch)), expected)


def test_nested_vmaps_of_topk_are_one_call(xp, jax):
    batch, call = normal(2, 3, 4, 30), jax.jit(jax.vmap(jax.vmap(lambda x: kbest.topk(x, 2, 0))))
    assert_close(xp, call(xp.put(batch)), kbest.topk(batch, 2, 2))
    assert "while" not in call.lower(xp.put(batch)).as_text()


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients_match_differences(xp, jax, name):
    def loss(x, module):
        result = DIFFERENTIABLE[name](x)[0]
        return module.sin(module.where(result == -np.inf, 0, result)).sum()

    with jax.default_matmul_precision("highest"):
        gradient = xp.get(jax.jit(jax.grad(lambda x: loss(x, jax.numpy)))(xp.put(FIRST)))
    step = 1e-6 * SECOND.astype(np.float64)
    difference = (loss(FIRST + step, np) - loss(FIRST - step, np)) / 2e-6
    np.testing.assert_allclose((gradient * SECOND).sum(), difference, rtol=1e-3, atol=1e-3)


def test_per_example_gradients(xp, jax):
    gradients = jax.vmap(jax.grad(lambda row: kbest.topk(row, 1).values.sum()))(xp.put(FIRST))
    np.testing.assert_array_equal(xp.get(gradients), np.eye(30)[FIRST.argmax(-1)])


def test_indices_need_no_stop_gradient(xp, jax):
    gradient = jax.grad(lambda row: row[kbest.topk_indices(row, 1)].sum())(xp.put(FIRST[0]))
    np.testing.assert_array_equal(xp.get(gradient), np.eye(30)[FIRST[0].argmax()])


def test_a_draw_has_no_gradient_unless_it_is_stopped(xp, jax):
    def drawn_logit(x, stop):
        return x[0, kbest.sample(stop(x), temperature=0, seed=1).tokens[0]]

    with pytest.raises(ValueError, match="sample: it has no gradient"):
        jax.grad(drawn_logit)(xp.put(FIRST), lambda x: x)
    assert jax.grad(drawn_logit)(xp.put(FIRST), jax.lax.stop_gradient)[0, FIRST[0].argmax()] == 1


def test_refs_receive_the_status_and_the_offsets(xp, jax):
    def draw(logits, offsets, status):
        return kbest.sample(logits, seed=1, offset=offsets, next_offsets=offsets, status=status).tokens

    spoilt, counts = FIRST.copy(), np.arange(4, dtype=np.int32)
    spoilt[2, 5] = np.nan
    offsets, status = jax.new_ref(xp.put(counts)), jax.new_ref(xp.put(counts))
    for call in (draw, jax.jit(draw)):
        assert_close(xp, [call(xp.put(spoilt), offsets, status)], [draw(spoilt, counts, xp.new_status(4))])
        assert status[...].tolist() == [0, 0, kbest.FaultKind.SCORE, 0]
    assert offsets[...].tolist() == [2, 3, 4, 5]


def test_bad_data_with_no_status_shows_in_the_result(xp, jax):
    spoilt = FIRST.copy()
    spoilt[2, 5] = np.nan
    log_probs = jax.jit(lambda x: kbest.sample(x, seed=1).log_probs)(xp.put(spoilt))
    assert np.isnan(xp.get(log_probs)).tolist() == [False, False, True, False]


def test_a_bad_token_shows_in_the_logits_and_their_gradient(xp, jax):
    def logits(hidden, tokens):
        return kbest.project(hidden, xp.put(-np.ones((6, 4), np.float32)), tokens=tokens)

    hidden, tokens = xp.put(np.ones((2, 3, 4), np.float32)), xp.put(np.int32([[1, 99], [1, 5]]))
    np.testing.assert_array_equal(xp.get(jax.jit(logits)(hidden, tokens[0])), [[[-4, np.nan]] * 3] * 2)
    gradients = jax.vmap(jax.grad(lambda *given: logits(*given).sum()))(hidden, tokens)
    np.testing.assert_array_equal(xp.get(gradients), [[[np.nan] * 4] * 3, [[-2] * 4] * 3])


def test_a_bad_length_shows_in_the_gradient_and_in_indices_alone(xp, jax):
    x, lengths = xp.put(np.float32([[1, 1, 1], [2, 2, 2]])), xp.put(np.int32([1, 3, -1]))
    gradient = jax.grad(lambda x: kbest.topk(x, 1, 0, lengths=lengths).values.sum())(x)
    np.testing.assert_array_equal(xp.get(gradient.sum(0)), [1, np.nan, np.nan])
    for best in (
        kbest.topk_indices,
        lambda x, *rest, **more: kbest.topk(x.astype(int), *rest, **more).indices,
    ):
        assert jax.jit(lambda x, best=best: best(x, 1, 0, lengths=lengths))(x).tolist() == [[0, -1, -1]]


def test_a_traced_temperature_below_zero_shows_in_every_result(xp, jax):
    def draw(logits, temperature, offsets):
        return kbest.sample(logits, temperature=temperature, seed=1, top_log_probs=2, next_offsets=offsets)

    for logits in (FIRST, FIRST[0]):
        offsets = jax.new_ref(xp.put(np.zeros(logits.shape[:-1], np.int32)))
        for result in map(xp.get, jax.jit(draw)(xp.put(logits), -1.0, offsets)):
            np.testing.assert_array_equal(result, np.nan if result.dtype.kind == "f" else -1)
        np.testing.assert_array_equal(offsets[...], 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: kbest.topk(x, 31), ValueError, "topk: k is 31"),
        (lambda x: kbest.sample(x), ValueError, "seed is None but must be given"),
        (
            lambda x: kbest.sample(x, seed=1, status=np.zeros(4, "int32")),
            TypeError,
            "status must be a jax.Ref",
        ),
        (lambda x: kbest.project(x, FIRST), TypeError, "weight is of type numpy.ndarray"),
        (lambda x: kbest.project(x, x, tokens=[1.7]), TypeError, "an item of tokens is of type float"),
        (lambda x: kbest.project(x, x, tokens=[True]), TypeError, "an item of tokens is of type bool"),
        (lambda x: kbest.sample(x * 1j, seed=1), TypeError, "must be float32, float16 or bfloat16"),
    ],
)
def test_a_wrong_call_fails_while_tracing(xp, jax, call, error, message):
    with pytest.raises(error, match=message):
        jax.jit(call).lower(xp.put(FIRST))


def test_a_search_refuses_a_tracer(xp, jax):
    search = kbest.BeamSearch(1, 30, like=xp.put(FIRST))
    with pytest.raises(TypeError, match="logits is a JAX tracer"):
        jax.jit(lambda logits: search.step(logits))(xp.put(FIRST))


def test_shard_map_on_one_device(xp, jax):
    rows = jax.P("rows")
    mesh = jax.sharding.Mesh([xp.device], ("rows",))
    result = jax.shard_map(lambda x: kbest.topk(x, 3).indices, mesh=mesh, in_specs=rows, out_specs=rows)
    np.testing.assert_array_equal(result(jax.numpy.asarray(FIRST)), kbest.topk(FIRST, 3).indices)


@pytest.mark.processes
@pytest.mark.on("jax-cpu")
def test_a_vocabulary_sharded_over_four_devices(xp):
    code = """
import jax, kbest, numpy as np
mesh, words = jax.sharding.Mesh(jax.devices(), ("words",)), jax.P(None, "words")

def best(shard):
    values, indices = (jax.lax.all_gather(part, "words") for part in kbest.topk(shard, 8))
    return kbest.topk_merge(values, indices, 8, offsets=range(0, 4000, 1000)).indices[None]

def total(shard):
    return jax.lax.psum(kbest.topk(shard, 1).values.sum(), "words")

sharded = jax.jit(jax.shard_map(best, mesh=mesh, in_specs=words, out_specs=jax.P("words")))
for seed in range(20):
    host = np.random.default_rng(seed).integers(0, 900, (3, 4000)).astype("float32")
    x, expected = jax.device_put(host, jax.NamedSharding(mesh, words)), kbest.topk(host, 8).indices
    assert (np.asarray(sharded(x)) == expected).all()
assert (np.asarray(kbest.topk(x, 8).indices) == expected).all()
rows = jax.make_mesh((4,), ("rows",), (jax.sharding.AxisType.Explicit,))
with jax.set_mesh(rows):
    by_rows = jax.device_put(host.T, jax.P("rows"))
    assert (np.asarray(kbest.topk(by_rows, 2).indices) == kbest.topk(host.T, 2).indices).all()
print(jax.grad(jax.shard_map(total, mesh=mesh, in_specs=words, out_specs=jax.P()))(x).sum())
"""
    assert run_python(code, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="4") == "12.0\n"


@pytest.mark.on("jax-cpu")
def test_our_declarations_match_the_header_of_jaxlib(xp):
    here = Path(__file__).parent
    folders = [xp.module.ffi.include_dir(), here.parents[1] / "bindings/python/native"]
    command = ["c++", "-std=c++20", "-xc++", "-fsyntax-only", *(f"-I{folder}" for folder in folders)]
    done = subprocess.run([*command, here / "xla_abi_check.h"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
