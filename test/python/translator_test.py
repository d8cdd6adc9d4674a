"""Translator's calls and options, on a folder that needs only NumPy."""

import gc
import inspect
import random
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path

import kbest
import numpy as np
import pytest
from tiny_bart import END, ENDLESS, LONG, SOURCES, WORDS, log_probs, log_softmax, make_weights, write_folder

WEIGHTS = make_weights()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("bart"), WEIGHTS)


@pytest.fixture(scope="module")
def long_folder(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("long"), make_weights(LONG))


@pytest.fixture
def translator(folder, where):
    return kbest.Translator(folder, device=where, compute_type="float32")


def best(found):
    return [hypotheses[0].tokens for hypotheses in found]


def holds(tokens, phrase):
    return any(tokens[i : i + len(phrase)] == phrase for i in range(len(tokens)))


def assert_scored_by_the_model(source, hypothesis, exponent=1):
    tokens = hypothesis.tokens
    expected = log_probs(WEIGHTS, source, tokens)[range(len(tokens)), tokens]
    np.testing.assert_allclose(hypothesis.token_scores, expected, atol=1e-4)
    assert hypothesis.log_prob == pytest.approx(expected.sum(), abs=3e-4)
    assert hypothesis.score == pytest.approx(expected.sum() / len(tokens) ** exponent, abs=3e-4)
    assert hypothesis.has_end_token == (tokens[-1] == END)


def assert_same(found, expected, where):
    """Only the CPU promises the same bits in any batch."""
    if where == "cpu":
        assert found == expected
    for ours, theirs in zip(found, expected, strict=True):
        assert [one.tokens for one in ours] == [one.tokens for one in theirs]
        assert [one.score for one in ours] == pytest.approx([one.score for one in theirs], abs=1e-4)


def test_auto_picks_a_device_and_a_type(folder):
    translator = kbest.Translator(str(folder))
    expected = ("cuda:0", "float16") if kbest.gpu_count() else ("cpu", "float32")
    assert (translator.device, translator.compute_type) == expected
    assert kbest.Translator(folder, device="cpu", compute_type="int8", threads=1).compute_type == "int8"


def test_greedy_search_takes_the_models_best_token(translator):
    found = translator.translate_tokens(SOURCES, beams=1)
    for source, [one] in zip(SOURCES, found, strict=True):
        assert type(one) is kbest.Hypothesis
        assert one.tokens == log_probs(WEIGHTS, source, one.tokens).argmax(-1).tolist()
        assert END not in one.tokens[:-1] and (one.has_end_token or len(one.tokens) == 12)
        assert_scored_by_the_model(source, one)
    assert len(set(map(tuple, best(found)))) > 2


def test_enough_beams_find_the_best_of_all_translations(translator):
    source = SOURCES[0]
    scores = {}
    for first in range(WORDS):
        steps = log_probs(WEIGHTS, source, [first, 0])
        pairs = {(first, second): (steps[0, first] + steps[1, second]) / 2**0.6 for second in range(WORDS)}
        scores |= {(END,): steps[0, END]} if first == END else pairs
    [found] = translator.translate_tokens(
        [source], beams=WORDS, n_best=9, max_length=2, length_exponent=0.6, stop_rule="exact"
    )
    assert [tuple(one.tokens) for one in found] == sorted(scores, key=scores.get, reverse=True)[:9]
    for one in found:
        assert_scored_by_the_model(source, one, 0.6)


def test_defaults_come_from_the_folder(translator, tmp_path, where):
    usual = translator.translate_tokens(SOURCES, n_best=4, beams=None)
    assert_same(usual, translator.translate_tokens(SOURCES, n_best=4, beams=4, max_length=12), where)
    own = write_folder(tmp_path, WEIGHTS, num_beams=2, min_new_tokens=4, max_new_tokens=6, length_penalty=2)
    found = kbest.Translator(own, device=where, compute_type="float32").translate_tokens(SOURCES)
    expected = translator.translate_tokens(SOURCES, beams=2, min_length=5, max_length=6, length_exponent=2)
    assert_same(found, expected, where)
    assert best(found) != best(usual)


def test_sources_are_any_lists_of_integers(folder):
    translator = kbest.Translator(folder, device="cpu")
    rows = [[5, 9, END], [28, 4, END]]
    expected = translator.translate_tokens(rows)
    for given in (
        tuple(map(tuple, rows)),
        np.int32(rows),
        [np.uint8(row) for row in rows],
        [list(np.int64(row)) for row in rows],
        iter(rows),
    ):
        assert translator.translate_tokens(given) == expected
    assert translator.translate_tokens([]) == translator.score_tokens([], []) == []


def test_targets_are_scored(translator):
    targets = [[4, 4, 9, END], [END], [6] * 40, [3, END, 8, END]]
    found = translator.score_tokens(SOURCES, targets, length_exponent=0.5)
    assert best(found) == targets
    for source, [one] in zip(SOURCES, found, strict=True):
        assert_scored_by_the_model(source, one, 0.5)


def test_each_sentence_has_its_own_lengths(translator):
    lengths = [1, 7, 40, 3]
    found = translator.translate_tokens(SOURCES, min_lengths=lengths, max_lengths=np.int64(lengths))
    assert list(map(len, best(found))) == lengths
    assert {len(one) for one in best(translator.translate_tokens(SOURCES, min_length=9, max_length=9))} == {9}


def test_a_prefix_begins_every_hypothesis_and_costs_nothing(translator):
    prefixes = [[21, 22], [], [23], [24, 25, 26]]
    found = translator.translate_tokens(SOURCES, prefixes=prefixes, n_best=3)
    for source, prefix, hypotheses in zip(SOURCES, prefixes, found, strict=True):
        assert [one.tokens[: len(prefix)] for one in hypotheses] == [prefix] * 3
        for one in hypotheses:
            expected = log_probs(WEIGHTS, source, one.tokens)[range(len(one.tokens)), one.tokens]
            expected[: len(prefix)] = 0
            np.testing.assert_allclose(one.token_scores, expected, atol=1e-4)


def test_terms_are_in_every_hypothesis(translator):
    terms = [[[[21, 22]], [[23], [24, 25]]], [], [[[27, 27, 27]]], [[[3] * 13]]]
    free = translator.translate_tokens(SOURCES, n_best=2)
    found = translator.translate_tokens(SOURCES, n_best=2, required_phrases=terms)
    for index in (0, 2):
        assert found[index] and not holds(free[index][0].tokens, terms[index][0][0])
        for one in found[index]:
            assert all(any(holds(one.tokens, phrase) for phrase in term) for term in terms[index])
    assert [one.tokens for one in found[1]] == [one.tokens for one in free[1]]
    assert found[3] == []  # its term is longer than the maximum length


def test_bans_are_for_all_sentences_or_for_each(translator):
    free = best(translator.translate_tokens(SOURCES, min_length=4))
    for name, bans in (
        ("banned_tokens", [one[:1] for one in free]),
        ("banned_sequences", [[one[:2]] for one in free]),
    ):
        phrases = [ban if name == "banned_tokens" else ban[0] for ban in bans]
        each = best(translator.translate_tokens(SOURCES, min_length=4, **{name: bans}))
        assert not any(map(holds, each, phrases))
        shared = best(translator.translate_tokens(SOURCES, min_length=4, **{name: bans[0]}))
        assert shared[0] == each[0] and not any(holds(one, phrases[0]) for one in shared)


def test_a_shortlist_is_the_whole_vocabulary(translator):
    shortlist = [19, END, 4, 27, 8, 11, 23]
    for source, [one] in zip(
        SOURCES, translator.translate_tokens(SOURCES, beams=1, shortlist=shortlist), strict=True
    ):
        expected = log_softmax(log_probs(WEIGHTS, source, one.tokens)[:, shortlist])
        assert one.tokens == [shortlist[column] for column in expected.argmax(-1)]
        np.testing.assert_allclose(one.token_scores, expected.max(-1), atol=1e-4)


def test_a_seed_gives_a_sentence_the_draws_that_it_has_alone(translator, where):
    options = {"sample": True, "n_best": 3, "min_length": 8}
    found = translator.translate_tokens(SOURCES, seed=2**64 - 9, **options)
    alone = [
        translator.translate_tokens([one], seed=2**64 - 9 + i, **options)[0] for i, one in enumerate(SOURCES)
    ]
    assert_same(found, alone, where)
    assert len({tuple(one.tokens) for one in found[0]}) > 1
    assert best(translator.translate_tokens(SOURCES, **options)) != best(
        translator.translate_tokens(SOURCES, **options)
    )


@pytest.mark.parametrize(
    ("options", "keeps"),
    [
        ({}, lambda p: p > 0),
        ({"temperature": 2.5}, lambda p: p > 0),
        ({"top_k": 3}, lambda p: p >= np.sort(p)[-3]),
        ({"top_p": 0.7}, lambda p: np.array([p[p > one].sum() < 0.7 for one in p])),
        ({"min_p": 0.2}, lambda p: p >= 0.2 * p.max()),
        ({"epsilon": 0.05}, lambda p: p >= 0.05),
    ],
    ids=["plain", "temperature", "top_k", "top_p", "min_p", "epsilon"],
)
def test_draws_follow_the_filtered_distribution(translator, options, keeps):
    draws, model = 2000, log_probs(WEIGHTS, SOURCES[0], [0])[0]
    shares = np.exp(log_softmax(model / options.get("temperature", 1)))
    shares = shares * keeps(shares) / (shares * keeps(shares)).sum()
    found = translator.translate_tokens(
        [SOURCES[0]] * draws, sample=True, max_length=1, seed=5, **{"top_k": 0} | options
    )
    tokens = np.ravel(best(found))
    counts = np.bincount(tokens, minlength=WORDS)
    assert not counts[shares == 0].any()
    assert (abs(counts - draws * shares) < 4.5 * np.sqrt(draws * shares) + 2).all()
    np.testing.assert_allclose([one.log_prob for [one] in found], model[tokens], atol=1e-4)


def test_threads_and_limits_change_no_result(translator, folder, where):
    draw = random.Random(0)
    work = [
        (
            draw.choices(range(WORDS), k=draw.randint(1, 40)),
            {"beams": draw.choice([1, 4]), "max_length": 5 + i % 9},
        )
        for i in range(96)
    ]
    expected = [translator.translate_tokens([source], **options)[0] for source, options in work]
    narrow = kbest.Translator(
        folder, device=where, compute_type="float32", threads=2, max_batch_rows=9, max_queued_requests=3
    )
    for shared in (translator, narrow):

        def translate(index, shared=shared):
            source, options = work[index]
            if index % 2:
                return shared.submit_tokens(source, **options).result()
            return shared.translate_tokens([SOURCES[0], source], **options)[1]

        with ThreadPoolExecutor(8) as pool:
            assert_same(list(pool.map(translate, range(len(work)))), expected, where)


def test_a_job_takes_one_sentences_options(translator):
    own = {"required_phrases": [[[23], [24, 25]]], "banned_tokens": [5, 6], "banned_sequences": [[21, 7]]}
    job = translator.submit_tokens(np.int32(SOURCES[0]), n_best=2, prefix=[21], **own)
    each = {name: [value] for name, value in own.items()}
    [expected] = translator.translate_tokens(SOURCES[:1], n_best=2, prefixes=[[21]], **each)
    assert job.result(timeout=60) == expected and job.done()
    job.cancel()  # too late
    assert job.result(timeout=0) == expected


@pytest.mark.parametrize("beams", [1, 4])
def test_a_job_streams_its_best_hypothesis(translator, beams):
    for source in SOURCES:
        job = translator.submit_tokens(source, beams=beams, min_length=20, max_length=40)
        assert list(job) == job.result()[0].tokens == list(job)


def test_a_job_streams_before_its_end_and_can_be_cancelled(long_folder, where):
    translator = kbest.Translator(long_folder, device=where, compute_type="float32")
    expected = translator.translate_tokens(SOURCES)
    job = translator.submit_tokens(SOURCES[0], prefix=[7, 8, 9], **ENDLESS)
    tokens = iter(job)
    assert [next(tokens) for _ in range(3)] == [7, 8, 9]
    with pytest.raises(TimeoutError, match=r"0\.07 seconds"):
        job.result(timeout=0.07)
    assert not job.done()
    job.cancel()
    assert job.done() and len(list(tokens)) < LONG - 3
    with pytest.raises(CancelledError):
        job.result()
    assert_same(translator.translate_tokens(SOURCES), expected, where)


def test_a_job_that_is_dropped_frees_its_place(long_folder, where):
    translator = kbest.Translator(long_folder, device=where, max_batch_rows=16, max_queued_requests=1)
    for _ in range(20):
        translator.submit_tokens(SOURCES[0], **ENDLESS)
    assert translator.submit_tokens(SOURCES[0], beams=16).result(timeout=30)


def test_a_job_outlives_the_name_of_its_translator(long_folder, where):
    job = kbest.Translator(long_folder, device=where).submit_tokens(
        SOURCES[0], min_length=300, max_length=300
    )
    gc.collect()
    assert len(job.result()[0].tokens) == 300


def test_options_show_in_signatures():
    assert inspect.signature(kbest.Translator).parameters["device"].default == "auto"
    parameters = inspect.signature(kbest.Translator.translate_tokens).parameters
    assert list(parameters)[:6] == ["self", "sources", "beams", "n_best", "max_length", "min_length"]
    known = {*inspect.signature(kbest.BeamSearch).parameters, *inspect.signature(kbest.sample).parameters}
    assert parameters.keys() - known == {"self", "sources", "sample"}


def test_the_examples_in_the_guide_run(folder, capsys):
    guide = (Path(__file__).parents[2] / "docs/python.md").read_text().split("\n## Translator\n")[1]
    names = {"kbest": kbest, "folder": folder, "sources": SOURCES}
    for example in guide.split("\n## ")[0].split("```python")[1:]:
        exec(example.split("```")[0], names)
    assert names["best"] == names["found"][0][0]
    assert capsys.readouterr().out.split() == list(map(str, names["best"].tokens))
