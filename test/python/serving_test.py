"""A search's glossaries, bans and masks, continuous batching, streaming and caches."""

import kbest
import numpy as np
import pytest
from backends import log_softmax, normal
from beam_search_test import END, TABLE, assert_finds, decode, exhaustive, wide_search


def holds(tokens, phrase):
    return any(tokens[i : i + len(phrase)] == phrase for i in range(len(tokens)))


def test_required_phrases(xp):
    search = wide_search(xp, 3, required_phrases=[[[[3, 3], [2, 1]], [[1]]], [], [[[1, 2, 3, 1]]]])
    found = decode(xp, search)
    assert_finds(found[0], exhaustive(3, allows=lambda t: 1 in t and (holds(t, [3, 3]) or holds(t, [2, 1]))))
    assert_finds(found[1], exhaustive(3))
    assert found[2] == []


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize(
    ("dead_end", "rule"),
    [
        ([1, 2], {"banned_tokens": [9, 2]}),
        ([1, 2], {"banned_tokens": [[2]]}),
        ([1, 2], {"banned_sequences": [[1, 2]]}),
        ([1, 1, 1], {"no_repeat_ngram_size": 2}),
        ([1, 0, 2], {}),
    ],
)
def test_an_impossible_alternative_does_not_hide_a_longer_one(xp, beams, dead_end, rule):
    logits = xp.put(np.tile(np.float32([0, 0, 0, -5, -5, -5, -5, -5, 0, 0]), (beams, 1)))
    terms = [[[dead_end, [3, 4, 5, 6, 7]]]]
    search = kbest.BeamSearch(1, 10, like=logits, beams=beams, end_tokens=[0], required_phrases=terms, **rule)
    while not search.is_done():
        search.step(logits)
    assert search.results()[0][0].tokens == [3, 4, 5, 6, 7, 0]


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize("cause", ["bias", "logits", "mask"])
def test_a_token_of_minus_infinity_does_not_hide_another_alternative(xp, beams, cause):
    blocked = np.where(np.arange(10) == 4, -np.inf, 0).astype(np.float32)
    row = np.float32([1, 0, 0, 0, 0, -5, -5, -5, 0, 0])
    logits = xp.put(np.tile(row + blocked if cause == "logits" else row, (beams, 1)))
    bias = {"logit_bias": xp.put(blocked)} if cause == "bias" else {}
    mask = {"allowed_tokens": xp.put(np.int32([~(1 << 4)]))} if cause == "mask" else {}
    terms = [[[[3, 4], [5, 6, 7]]]]
    search = kbest.BeamSearch(1, 10, like=logits, beams=beams, end_tokens=[0], required_phrases=terms, **bias)
    while not search.is_done():
        search.step(logits, **mask)
    assert search.results()[0][0].tokens == [5, 6, 7, 0]


def test_only_sentences_with_phrases_may_go_without_the_length_penalty(xp):
    terms = {"required_phrases": [[[[3]]], []]}
    plain = decode(xp, wide_search(xp, 2, **terms))
    penalised = decode(xp, wide_search(xp, 2, length_penalty="power", **terms))
    mixed = decode(xp, wide_search(xp, 2, length_penalty="power", length_penalty_with_phrases=False, **terms))
    assert mixed == [plain[0], penalised[1]]
    assert plain[0] != penalised[0]


def test_a_beam_that_is_ended_within_its_prefix_is_no_hypothesis(xp):
    for steps, expected in ((1, []), (2, [[1, 2]])):
        search = wide_search(xp, prefixes=[[1, 2]])
        for step in range(steps + 1):
            search.step(xp.put(TABLE[xp.get(search.tokens)]), ended=xp.put(np.full((1, 36), step == steps)))
        assert [one.tokens for one in search.results()[0]] == expected


def test_bans_for_all_outlast_a_reset_and_those_for_each_do_not(xp):
    first, second = (tokens for tokens, _ in exhaustive(9, allows=lambda tokens: len(tokens) > 1)[:2])
    plain, without_first = exhaustive(3), exhaustive(3, allows=lambda tokens: not holds(tokens, first))
    without_both = exhaustive(3, allows=lambda tokens: not holds(tokens, first) and not holds(tokens, second))
    assert plain != without_first != without_both

    def check(search, *expected):
        for found, wanted in zip(decode(xp, search), expected, strict=True):
            assert_finds(found, wanted)

    search = wide_search(xp, 2, banned_sequences=[first])
    check(search, without_first, without_first)
    search.reset(banned_sequences=[[], [second]])
    check(search, without_first, without_both)
    search.reset(banned_sequences=(iter(second) for _ in range(1)))
    check(search, without_both, without_both)

    search = wide_search(xp, 2, banned_sequences=[[first], []], banned_tokens=[[], np.array([END])])
    check(search, without_first, exhaustive(3, allows=lambda tokens: END not in tokens))
    search.reset(logit_bias=xp.put(np.float32([[0, 0, 0, 0], [-2, 0, 1, 0]])), min_lengths=[3, 0])
    check(
        search,
        exhaustive(3, allows=lambda t: len(t) == 3),
        exhaustive(3, table=TABLE + np.float32([-2, 0, 1, 0])),
    )


def test_a_banned_sequence_leaves_the_next_best(xp):
    search = kbest.BeamSearch(1, 3, like=xp.put(TABLE), beams=2, max_length=2, banned_sequences=[[1, 2]])
    for probabilities in ([0.1, 0.6, 0.3], [0.1, 0.2, 0.7]):
        search.step(xp.put(np.log(np.float32([probabilities] * 2))))
    [[best]] = search.results()
    assert (best.tokens, np.exp(best.log_prob)) == ([2, 2], pytest.approx(0.21))


def test_masks_rewards_additions_and_ended_beams(xp):
    search = wide_search(xp, token_reward=0.5, max_addition=0.25)
    while not search.is_done():
        tokens = xp.get(search.tokens)
        search.step(
            xp.put(TABLE[tokens]),
            allowed_tokens=xp.put(np.full((1, 36, 1), 0b1110, np.int32)),
            additions=xp.put(np.full((1, 36), 0.25)),
            ended=xp.put(tokens == 2),
        )
    log_probs = log_softmax(TABLE) + 0.75
    texts = [[2], [1, 2], [3, 2], *([a, b, c] for a in (1, 3) for b in (1, 3) for c in (1, 2, 3))]
    scored = sorted(((t, log_probs[[1, *t[:-1]], t].sum()) for t in texts), key=lambda one: -one[1])
    np.testing.assert_allclose(
        [one.score for one in search.results()[0]], [s for _, s in scored[:3]], atol=1e-5
    )


def test_a_shortlist_reports_full_ids(xp):
    ids = [70, 50, 90, 60]
    search = wide_search(xp, shortlist=xp.put(np.int32(ids)), end_tokens=[70], start_token=50, pad_token=70)
    while not search.is_done():
        search.step(xp.put(TABLE[np.vectorize(ids.index)(xp.get(search.tokens))]))
    assert_finds(search.results()[0], [([ids[t] for t in tokens], score) for tokens, score in exhaustive(3)])


REQUESTS = [
    {},
    {"prompt": [3, 2], "max_length": 2},
    {"required_phrases": [[[3, 1]]], "min_length": 4},
    {"prefix": [2], "banned_tokens": [3], "banned_sequences": [[2, 0]]},
    {"logit_bias": np.float32([-3, 0, 1, 0])},
    {},
]


def serve(xp, slots, requests):
    search = wide_search(xp, slots, beams=2, n_best=2, max_length=6, max_lengths=[0] * slots)
    waiting, running, results = list(enumerate(requests)), {}, {}
    while waiting or running:
        for slot in range(slots):
            if waiting and slot not in running:
                running[slot], request = waiting.pop(0)
                search.admit(slot, **xp.put_all(request))
        search.step(xp.put(TABLE[xp.get(search.tokens)[list(running)]]), slots=list(running))
        for slot in np.flatnonzero(xp.get(search.done_flags)):
            if slot in running:
                results[running.pop(slot)] = search.take(slot)
    return [results[number] for number in range(len(requests))]


def test_a_sentence_gets_what_it_would_alone(xp):
    results = serve(xp, 3, REQUESTS)
    assert results == [serve(xp, 1, [request])[0] for request in REQUESTS]
    assert len({str(found) for found in results}) == len(REQUESTS) - 1
    assert all(holds(one.tokens, [3, 1]) and len(one.tokens) >= 4 for one in results[2])


def test_live_tokens(xp):
    search = wide_search(xp, beams=2, n_best=1, max_length=4, prefixes=[[2]], min_length=3, pad_token=3)
    for _ in range(2):
        search.step(xp.put(TABLE[xp.get(search.tokens)]))
    tokens, stable = map(xp.get, search.live_tokens())
    assert tokens.tolist() == [[[2, last, 3, 3] for last in xp.get(search.tokens)[0]]]
    assert stable.tolist() == [1]
    best = decode(xp, search)[0][0].tokens
    tokens, stable = map(xp.get, search.live_tokens(2))
    assert (tokens[0, 0].tolist(), stable.tolist()) == (best[:2], [len(best)])


@pytest.mark.on("numpy", "torch", "cupy")
@pytest.mark.parametrize("offset", [0, 2, np.array([2, 0])])
def test_reorder_caches(xp, offset):
    search = wide_search(xp, 2, beams=3, max_length=6, end_tokens=[], prompts=[[2], [3]])
    shapes = {np.float16: (6, 2, 8, 4), np.complex128: (6, 1, 9), np.bool_: (6, 3, 8, 1, 2)}
    expected = [np.zeros(shape, dtype) for dtype, shape in shapes.items()]
    for step in range(6):
        for number, cache in enumerate(expected):
            for row, position in enumerate(np.broadcast_to(offset, 2).repeat(3) + step):
                new = normal(2, *cache[row, :, position].shape, seed=[number, row, step])
                cache[row, :, position] = {"f": new[0], "c": new[0] + 1j * new[1], "b": new[0] > 0}[
                    cache.dtype.kind
                ]
        caches = [xp.put(cache) for cache in expected]
        search.step(xp.put(TABLE[xp.get(search.tokens)]))
        search.reorder_caches([(caches[0], caches[1]), caches[2]], 2, **xp.put_all({"offset": offset}))
        expected = [cache[xp.get(search.parent_rows)] for cache in expected]
        for cache, wanted in zip(caches, expected, strict=True):
            np.testing.assert_array_equal(xp.get(cache), wanted)


@pytest.mark.on("numpy", "torch", "cupy")
def test_reorder_caches_needs_no_offset_for_prompts(xp):
    search = wide_search(xp, 2, beams=3, max_length=6, end_tokens=[], prompts=[[1, 2, 3], [3, 2, 1]])
    expected = np.zeros((6, 8), np.int32)
    for step in range(6):
        expected[:, 2 + step] = np.arange(6)
        cache = xp.put(expected.copy())
        search.step(xp.put(TABLE[xp.get(search.tokens)]))
        search.reorder_caches(cache, 1)
        expected = expected[xp.get(search.parent_rows)]
        np.testing.assert_array_equal(xp.get(cache), expected)


@pytest.mark.on("numpy", "torch-gpu", "cupy")
@pytest.mark.parametrize(("calls", "message"), [("ssr", "not all reordered"), ("srr", "twice")])
def test_a_skipped_or_repeated_reorder_is_bad_data(xp, calls, message):
    search = wide_search(xp, beams=3, max_length=6)
    logits, cache = xp.put(TABLE[:3]), xp.put(np.zeros((3, 6), np.int32))

    def run():
        for call in calls:
            search.step(logits) if call == "s" else search.reorder_caches(cache, 1)
        search.is_done()

    with pytest.raises(kbest.BadDataError, match=message):
        run()


@pytest.mark.on("torch-gpu", "cupy")
@pytest.mark.parametrize(("calls", "message"), [("ssr", "not all reordered"), ("srr", "twice")])
def test_a_skipped_or_repeated_replay_of_a_reorder_is_bad_data(xp, calls, message):
    with xp.new_stream():
        search = wide_search(xp, beams=3, max_length=6)
        logits, cache = xp.put(TABLE[:3]), xp.put(np.zeros((3, 6), np.int32))
        search.step(logits)
        search.reorder_caches(cache, 1)
        _, step = xp.capture(lambda: search.step(logits))
        _, reorder = xp.capture(lambda: search.reorder_caches(cache, 1))
        search.reset()
        for call in calls:
            step() if call == "s" else reorder()
        with pytest.raises(kbest.BadDataError, match=message):
            search.is_done()


@pytest.mark.on("torch")
def test_reorders_a_cache_of_float8(xp):
    search = wide_search(xp, beams=2)
    search.step(xp.put(TABLE[:2]))
    cache = xp.put(np.float32([[1, 2], [3, 4]])).to(xp.module.float8_e4m3fn)
    search.reorder_caches(cache, position_dim=1)
    assert cache.float().tolist() == [[1, 2], [1, 4]]


@pytest.mark.on("torch-gpu", "cupy")
def test_one_graph_projects_steps_and_reorders_for_sentences_that_come_later(xp):
    with xp.new_stream():
        search = wide_search(xp, reserve=["phrases"])
        states, weight = xp.put(np.eye(4, dtype=np.float32)), xp.put(TABLE.T)
        cache = xp.put(np.zeros((36, 3), np.int32))

        def step():
            search.step(kbest.project(states[search.tokens], weight))
            search.reorder_caches([cache], 1)

        step()
        _, replay = xp.capture(step)
        search.admit(0, required_phrases=[[[3, 2]]])
        for _ in range(3):
            replay()
        assert_finds(search.take(0), exhaustive(3, allows=lambda tokens: holds(tokens, [3, 2])))
        with pytest.raises(ValueError, match="bans in its option reserve"):
            search.admit(0, banned_tokens=[1])


@pytest.mark.on("numpy", "torch-gpu")
def test_a_wrong_call_changes_nothing(xp):
    search = wide_search(xp)
    logits = xp.put(TABLE[xp.get(search.tokens)])
    search.step(logits)
    for error, message, call in [
        (ValueError, "slot is 1 but must be in", lambda: search.admit(1)),
        (ValueError, "slot is -1 but must be in", lambda: search.take(-1)),
        (
            ValueError,
            r"required_phrases\[0\]\[0\] holds 4",
            lambda: search.admit(0, required_phrases=[[[4]]]),
        ),
        (ValueError, r"required_phrases\[0\]\[0\] has 0 alt", lambda: search.reset(required_phrases=[[[]]])),
        (
            TypeError,
            "required_phrases is of type int but must be a list",
            lambda: search.admit(0, required_phrases=[[1]]),
        ),
        (ValueError, r"banned_sequences\[0\]\[0\] holds 9", lambda: search.reset(banned_sequences=[[[9]]])),
        (ValueError, r"banned_tokens\[0\] holds 9", lambda: search.reset(banned_tokens=[[9]])),
        (
            ValueError,
            "allowed_tokens is bool but must be int32",
            lambda: search.step(logits, allowed_tokens=logits > 0),
        ),
        (ValueError, "allowed_tokens is float32", lambda: search.step(logits, allowed_tokens=logits)),
        (ValueError, "cache 0 has shape", lambda: search.reorder_caches([logits], 1)),
        (TypeError, "a cache is of type NoneType", lambda: search.reorder_caches([None], 1)),
        (ValueError, "position_dim is 0", lambda: search.reorder_caches(logits[0], 0)),
        (ValueError, "length is 4", lambda: search.live_tokens(4)),
        (ValueError, "1025 alternatives", lambda: search.admit(0, required_phrases=[[[1]]] * 1025)),
        (
            kbest.BadDataError,
            "not reordered",
            lambda: (search.reorder_caches(logits[0], 1, slots=[7]), search.is_done()),
        ),
        (ValueError, "slots", lambda: (search.step(logits, slots=[1]), search.is_done())),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert_finds(decode(xp, search)[0], exhaustive(3))
