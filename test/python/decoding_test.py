import kbest
import numpy as np
import pytest
from backends import log_softmax, normal, stable_topk

LOGITS = normal(2, 4, 3000)
BEAM_SCORES = normal(2, 4, seed=1)
ROWS = normal(8, 3000)


def assert_continues(xp, log_probs, logits=LOGITS, **options):
    scores, parents, tokens = kbest.beam_step(xp.put(logits), xp.put(BEAM_SCORES), 4, **xp.put_all(options))
    best, places = stable_topk((log_probs + BEAM_SCORES[..., None]).reshape(2, -1), 4)
    np.testing.assert_array_equal(xp.get(parents), places // 3000)
    np.testing.assert_array_equal(xp.get(tokens), places % 3000)
    np.testing.assert_allclose(xp.get(scores), best, atol=1e-4)
    assert (xp.get(scores).dtype, xp.get(tokens).dtype) == (np.float32, xp.index_dtype)


def test_beam_step(xp):
    assert_continues(xp, log_softmax(LOGITS))
    half = LOGITS.astype(np.float16)
    assert_continues(xp, log_softmax(half), half)


def test_beam_step_scoring_options(xp):
    bias = normal(3000, seed=2)
    assert_continues(xp, log_softmax((LOGITS + bias) / 2), logit_bias=bias, temperature=2)
    assert_continues(xp, LOGITS, is_log_probs=True)


def test_beam_step_token_lists(xp):
    best = LOGITS.argmax(-1)[..., None].astype(np.int32)
    plain = log_softmax(LOGITS)
    is_best = np.arange(3000) == best
    assert_continues(xp, np.where(is_best, -np.inf, plain), banned_tokens=best)
    assert_continues(xp, np.where(is_best, plain * 1.5, plain), repeated_tokens=best, repetition_penalty=1.5)

    forced = plain.copy()
    forced[1, :, np.arange(3000) != 7] = -np.inf
    assert_continues(xp, forced, forced_tokens=np.int32([-1, 7]))

    finished = np.array([[False, True, False, False], [False] * 4])
    plain[finished] = np.where(np.arange(3000) == 9, 0, -np.inf)
    assert_continues(xp, plain, finished=finished, pad_token=9)


def test_bad_beam_steps():
    with pytest.raises(ValueError, match="shape"):
        kbest.beam_step(LOGITS[0], BEAM_SCORES, 4)
    with pytest.raises(ValueError, match="k is"):
        kbest.beam_step(LOGITS, BEAM_SCORES, 2**50)
    with pytest.raises(TypeError, match="beam_scores is of type NoneType"):
        kbest.beam_step(LOGITS, None, 4)
    with pytest.raises(TypeError, match="temperature is of type str"):
        kbest.beam_step(LOGITS, BEAM_SCORES, 4, temperature="1")


@pytest.mark.on("torch")
def test_no_graph_is_cut(xp):
    logits = xp.put(LOGITS).requires_grad_()
    with pytest.raises(ValueError, match="beam_step: logits requires grad"):
        kbest.beam_step(logits, xp.put(BEAM_SCORES), 4)
    with pytest.raises(ValueError, match="beam_scores requires grad"):
        kbest.beam_step(logits.detach(), xp.put(BEAM_SCORES).requires_grad_(), 4)
    with pytest.raises(ValueError, match="sample: logits requires grad"):
        kbest.sample(logits[0])
    with xp.module.no_grad():
        assert kbest.sample(logits[0]).tokens.shape == (4,)


def test_sample_draws_in_proportion():
    probabilities = np.float32([0.1, 0.6, 0.3])
    tokens, log_probs = kbest.sample(np.broadcast_to(np.log(probabilities), (20000, 3)), seed=1)
    np.testing.assert_allclose(np.bincount(tokens) / 20000, probabilities, atol=0.015)
    np.testing.assert_allclose(log_probs, np.log(probabilities)[tokens], atol=1e-5)


@pytest.mark.parametrize(
    ("setting", "kept"),
    [({"top_k": 3}, 3), ({"top_p": 0.6}, 2), ({"min_p": 0.4}, 3), ({"temperature": 0.0}, 1), ({}, 4)],
)
def test_sample_filters_as_numbers_and_as_arrays(xp, setting, kept):
    logits = xp.put(np.log(np.tile(np.float32([0.4, 0.3, 0.2, 0.1]), (500, 1))))
    tokens = xp.get(kbest.sample(logits, seed=1, **setting).tokens)
    assert set(tokens) == set(range(kept))
    rows = {name: xp.put(np.full(500, v, "i4" if name == "top_k" else "f4")) for name, v in setting.items()}
    np.testing.assert_array_equal(xp.get(kbest.sample(logits, seed=1, **rows).tokens), tokens)


def test_a_seed_gives_the_same_tokens_everywhere(xp):
    settings = {"top_p": 0.9, "seed": 2**64 - 1}
    tokens = xp.get(kbest.sample(xp.put(ROWS), offset=3, **settings).tokens)
    np.testing.assert_array_equal(tokens, kbest.sample(ROWS, offset=3, **settings).tokens)
    assert (tokens != kbest.sample(ROWS, offset=4, **settings).tokens).any()


def test_seeds_follow_their_rows():
    seeds = np.arange(8)
    reversed_tokens = kbest.sample(ROWS[::-1], seed=seeds[::-1]).tokens
    np.testing.assert_array_equal(reversed_tokens[::-1], kbest.sample(ROWS, seed=seeds).tokens)


def test_max_top_k_limits_every_row():
    tokens = kbest.sample(ROWS, top_k=np.full(8, 3000), max_top_k=1).tokens
    np.testing.assert_array_equal(tokens, ROWS.argmax(-1))


@pytest.mark.on("numpy", "torch", "cupy")
def test_offsets_advance_in_place(xp):
    offsets = xp.put(np.full(8, 5))
    for step in (5, 6):
        tokens = kbest.sample(xp.put(ROWS), seed=1, offset=offsets, next_offsets=offsets).tokens
        np.testing.assert_array_equal(xp.get(tokens), kbest.sample(ROWS, seed=1, offset=step).tokens)


@pytest.mark.on("jax-cpu")
def test_a_jax_array_is_never_written(xp):
    with pytest.raises(TypeError, match="next_offsets must be writable"):
        kbest.sample(xp.put(ROWS), next_offsets=xp.put(np.zeros(8, np.int32)))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"top_p": -1}, ValueError, "^sample: top_p is -1"),
        ({"top_k": -2}, ValueError, "top_k is -2"),
        ({"top_k": np.zeros(8)}, ValueError, "top_k is float64"),
        ({"seed": -1}, ValueError, "seed is -1"),
        ({"top_k": 1.5}, TypeError, "top_k is of type float"),
        ({"max_top_k": 4}, ValueError, "needs an array"),
        (
            {"next_offsets": np.broadcast_to(np.zeros(8, np.int64), 8)},
            ValueError,
            "next_offsets is read-only",
        ),
    ],
)
def test_bad_samples(options, error, message):
    with pytest.raises(error, match=message):
        kbest.sample(ROWS, **options)


def test_project(xp):
    hidden, weight, bias = normal(2, 3, 16), normal(77, 16, seed=1), normal(77, seed=2)
    arrays = [xp.put(array) for array in (hidden, weight, bias)]
    np.testing.assert_allclose(xp.get(kbest.project(*arrays[:2])), hidden @ weight.T, atol=1e-5)
    for tokens in (None, [76, 0, 5], xp.put(np.int32([76, 0, 5]))):
        expected = (hidden @ weight.T + bias)[..., slice(None) if tokens is None else [76, 0, 5]]
        np.testing.assert_allclose(xp.get(kbest.project(*arrays, tokens=tokens)), expected, atol=1e-5)
    with pytest.raises(ValueError, match=r"project: the weight has shape \[16, 77\]"):
        kbest.project(arrays[0], xp.put(weight.T))


@pytest.mark.on("numpy", "torch")
def test_project_aligns_its_rows_and_reports_a_bad_token(xp):
    hidden, weight = xp.put(normal(3, 4)), xp.put(normal(77, 4))
    logits = kbest.project(hidden, weight)
    assert (logits.strides[0] // 4 if isinstance(logits, np.ndarray) else logits.stride(0)) == 128
    with pytest.raises(kbest.BadDataError) as raised:
        kbest.synchronize(kbest.project(hidden, weight, tokens=[0, 77]))
    assert (raised.value.operator, raised.value.argument, raised.value.row) == ("project", "tokens", 1)


def test_allowed_tokens_keep_their_scores(xp):
    logits = normal(1, 1, 40)
    mask = np.int32([1 << 3 | -(1 << 31), 1 << 7])
    scores, _, tokens = kbest.beam_step(
        xp.put(logits), xp.put(np.zeros((1, 1), np.float32)), 4, allowed_tokens=xp.put(mask)
    )
    expected = sorted([3, 31, 39], key=lambda token: -logits[0, 0, token])
    assert xp.get(tokens)[0, :3].tolist() == expected
    np.testing.assert_allclose(xp.get(scores)[0], [*log_softmax(logits)[0, 0, expected], -np.inf], atol=1e-5)


@pytest.mark.parametrize(
    ("options", "token"),
    [
        ({"top_p": 0}, 0),
        ({"top_k": -1, "epsilon": 0.9}, 0),
        ({"temperature": 0, "repeated_tokens": np.array([0]), "repetition_penalty": 2}, 1),
        ({"temperature": 0, "repeated_tokens": np.array([0, 1]), "presence_penalty": np.array([5.0])}, 2),
        ({"temperature": 0, "repeated_tokens": np.array([0, 0]), "frequency_penalty": 0.15}, 1),
        ({"temperature": np.array([0]), "banned_tokens": np.array([0, -1])}, 1),
        ({"top_p": np.array([0.0]), "logit_bias": np.float32([0, 0, 5])}, 2),
        ({"top_k": np.array([-1]), "allowed_tokens": np.int32([0b100])}, 2),
    ],
)
def test_samples_rules(xp, options, token):
    logits = np.float32([-5, -5.2, -9])
    assert xp.get(kbest.sample(xp.put(logits[None]), **xp.put_all(options)).tokens).tolist() == [token]
    assert xp.get(kbest.sample(xp.put(logits), **xp.put_all(options)).tokens).tolist() == token


@pytest.mark.on("numpy", "torch", "cupy")
def test_seeds_may_be_uint64(xp):
    logits, seeds = normal(2, 999), [3, 2**63]
    together = kbest.sample(xp.put(logits), seed=xp.put(np.array(seeds, np.uint64))).tokens
    alone = [kbest.sample(xp.put(row), seed=seed).tokens for row, seed in zip(logits, seeds, strict=True)]
    assert xp.get(together).tolist() == [xp.get(token).tolist() for token in alone]


@pytest.mark.parametrize("n", [0, 3])
def test_sample_gives_the_models_own_log_probs(xp, n):
    logits = normal(4, 50)
    draws = kbest.sample(xp.put(logits), temperature=0.3, top_k=9, seed=1, top_log_probs=n)
    tokens, _, of_drawn, of_best, best = map(xp.get, draws)
    np.testing.assert_array_equal(
        tokens, xp.get(kbest.sample(xp.put(logits), temperature=0.3, top_k=9, seed=1).tokens)
    )
    np.testing.assert_allclose(of_drawn, log_softmax(logits)[range(4), tokens], atol=1e-5)
    np.testing.assert_array_equal(best, np.argsort(-logits)[:, :n])
    np.testing.assert_allclose(of_best, np.take_along_axis(log_softmax(logits), best, 1), atol=1e-5)
    with pytest.raises(ValueError, match=r"top_log_probs is 51 but must be in \[0, 50\]"):
        kbest.sample(xp.put(logits), top_log_probs=51)
