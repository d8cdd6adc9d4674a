"""What Translator says about wrong input, bad data and damaged folders."""

import json
import os
import warnings

import kbest
import numpy as np
import pytest
from tiny_bart import END, ENDLESS, LONG, SOURCES, WORDS, make_weights, write_folder

GOOD = SOURCES[0]


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "bart", make_weights())


@pytest.fixture
def translator(folder):
    return kbest.Translator(folder, device="cpu")


@pytest.mark.parametrize(
    ("source", "kind", "message"),
    [
        ([4, WORDS], ValueError, "29"),
        ([-1], ValueError, "-1"),
        ([2**70], ValueError, str(2**70)),
        ([4] * 41, ValueError, "41.*40"),
        ([], ValueError, ""),
        ([4, 1.0], TypeError, "float"),
        (np.float32([4]), TypeError, "float"),
        ([True], TypeError, "bool"),
        ([[4]], TypeError, "list"),
        ({9, 4}, TypeError, "set"),
        (4, TypeError, "int"),
        (None, TypeError, "NoneType"),
        ("A house.", TypeError, "text"),
        (b"\4\5", TypeError, "text"),
    ],
    ids=repr,
)
def test_a_wrong_sentence_is_named(translator, source, kind, message):
    calls = (
        lambda: translator.translate_tokens([GOOD, GOOD, source, GOOD]),
        lambda: translator.score_tokens([GOOD, GOOD, source], [[END]] * 3),
        lambda: translator.score_tokens([GOOD] * 3, [[END], [END], source]),
    )
    for call in calls:
        with pytest.raises(kind, match=rf"^Translator: (?=.*sentence 2\b)(?=.*{message})") as caught:
            call()
        assert type(caught.value) is kind
    with pytest.raises(kind, match=f"^Translator: .*{message}"):
        translator.submit_tokens(source)
    assert translator.translate_tokens([[4] * 40])[0]


def test_a_wrong_sentence_is_refused_before_any_work(tmp_path):
    translator = kbest.Translator(write_folder(tmp_path, make_weights(LONG)), device="cpu")
    with pytest.raises(ValueError, match="sentence 5000"):
        translator.translate_tokens([GOOD] * 5000 + [[WORDS]], **ENDLESS)  # which would take days


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"num_beams": 4}, TypeError, "unexpected keyword argument 'num_beams'"),
        ({"beams": 2.0}, TypeError, "beams is of type float"),
        ({"beams": 0}, ValueError, "beams is 0"),
        ({"beams": 10**9}, ValueError, "beams is 1000000000"),
        ({"beams": 2, "n_best": 3}, ValueError, "n_best is 3"),
        ({"max_length": 0}, ValueError, "max_length.* 0"),
        ({"min_length": -2}, ValueError, "min_length.* -2"),
        ({"length_exponent": float("nan")}, ValueError, "length_exponent is nan"),
        ({"stop_rule": "never"}, ValueError, "stop_rule is 'never'"),
        ({"repetition_penalty": 0}, ValueError, "repetition_penalty is 0"),
        ({"no_repeat_ngram_size": -1}, ValueError, "no_repeat_ngram_size is -1"),
        ({"shortlist": [END, WORDS]}, ValueError, "shortlist.*29"),
        ({"sample": 1}, TypeError, "sample is of type int"),
        ({"sample": True, "beams": 2}, ValueError, "beam"),
        ({"sample": True, "top_p": 2}, ValueError, "top_p is 2"),
        ({"sample": True, "seed": -1}, ValueError, "seed is -1"),
        ({"temperature": 0.5}, ValueError, "temperature"),
        ({"prefixes": [[4]]}, ValueError, "prefixes has 1"),
        ({"prefixes": [[4], [WORDS]]}, ValueError, "(?=.*sentence 1)(?=.*prefix)"),
        ({"prefixes": [[4], [0.5]]}, TypeError, "prefixes for sentence 1"),
        ({"max_lengths": [3, 4, 5]}, ValueError, "max_lengths has 3"),
        ({"required_phrases": [[], [[4]]]}, TypeError, "required_phrases for sentence 1"),
        ({"required_phrases": [[], [[[WORDS]]]]}, ValueError, "(?=.*sentence 1)(?=.*required_phrases)"),
        ({"banned_tokens": [[], [WORDS]]}, ValueError, "(?=.*sentence 1)(?=.*banned_tokens)"),
    ],
    ids=repr,
)
def test_a_wrong_option_is_named_as_python_spells_it(translator, options, kind, message):
    with pytest.raises(kind, match=f"^Translator: .*?{message}"):
        translator.translate_tokens([GOOD, GOOD], **options)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"device": "tpu"}, ValueError, "device.*tpu"),
        ({"device": "cuda:99"}, ValueError, "GPU"),
        ({"device": 0}, TypeError, "device is of type int"),
        ({"device": "cpu\0"}, ValueError, "null"),
        ({"compute_type": "int4"}, ValueError, "compute_type.*int4"),
        ({"device": "cpu", "compute_type": "float16"}, ValueError, "compute_type.*float16"),
        ({"threads": -1}, ValueError, "threads is -1"),
        ({"max_batch_rows": -1}, ValueError, "max_batch_rows is -1"),
        ({"max_cache_bytes": -1}, ValueError, "max_cache_bytes is -1"),
        ({"max_queued_requests": -1}, ValueError, "max_queued_requests is -1"),
    ],
    ids=repr,
)
def test_a_wrong_option_of_the_constructor_is_named(folder, options, kind, message):
    with pytest.raises(kind, match=message):
        kbest.Translator(folder, **options)


def test_other_wrong_calls(translator, folder):
    with pytest.raises(TypeError, match="folder is of type NoneType"):
        kbest.Translator(None)
    with pytest.raises(TypeError, match="sources is of type NoneType"):
        translator.translate_tokens(None)
    with pytest.raises(ValueError, match="targets"):
        translator.score_tokens([GOOD, GOOD], [[END]])
    with pytest.raises(ValueError, match="timeout is nan"):
        translator.submit_tokens(GOOD).result(float("nan"))
    with pytest.raises(ValueError, match="max_cache_bytes"):
        kbest.Translator(folder, max_cache_bytes=100).translate_tokens([GOOD])


@pytest.mark.parametrize("options", [{}, {"beams": 1}, {"sample": True, "seed": 1}], ids=repr)
@pytest.mark.parametrize("is_narrow", [False, True])
def test_a_nan_costs_only_its_sentence(tmp_path, where, options, is_narrow):
    compute_type = {"cpu": "int8", "cuda": "float16"}[where] if is_narrow else "float32"
    weights = make_weights()
    healthy = kbest.Translator(write_folder(tmp_path / "a", weights), device=where, compute_type=compute_type)
    weights["model.encoder.embed_positions.weight"][2 + 7, 3] = np.nan  # only sentence 2 is that long
    translator = kbest.Translator(
        write_folder(tmp_path / "b", weights), device=where, compute_type=compute_type
    )

    def tokens(found):
        return [[one.tokens for one in hypotheses] for hypotheses in found]

    expected = tokens(healthy.translate_tokens(SOURCES, **options))
    with pytest.warns(RuntimeWarning, match="NaN.* for sentence 2$") as caught:
        found = translator.translate_tokens(SOURCES, **options)
    assert tokens(found) == [*expected[:2], [], expected[3]]
    assert [one.filename for one in caught] == [__file__]
    with pytest.warns(RuntimeWarning, match="sentence 0, sentence 1, .* sentence 19 and 10 more$"):
        assert tokens(translator.score_tokens([SOURCES[2]] * 30 + [GOOD], [[END]] * 31)) == [[]] * 30 + [
            [[END]]
        ]

    job = translator.submit_tokens(SOURCES[2], **options)
    for read in (job.result, lambda: list(job)):
        with pytest.raises(kbest.BadDataError) as raised:
            read()
        assert (raised.value.operator, raised.value.kind) == ("Translator", kbest.FaultKind.SCORE)

    # Nothing of it stays behind in the slot that it had.
    with warnings.catch_warnings(action="error"):
        found = translator.translate_tokens([GOOD] * 8, **options)
    assert tokens(found) == tokens(healthy.translate_tokens([GOOD] * 8, **options))


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_damaged_or_missing_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-9])
    with pytest.raises(OSError, match=name):
        kbest.Translator(folder)
    (folder / name).unlink()
    with pytest.raises(OSError, match=name):
        kbest.Translator(folder)


def test_a_folders_name_need_not_be_utf8(folder):
    odd = folder.rename(folder.with_name(os.fsdecode(b"caf\xe9")))
    assert kbest.Translator(odd).translate_tokens([GOOD])[0]
    with pytest.raises(OSError, match=r"caf.*gone"):
        kbest.Translator(odd / "gone")


def test_a_folder_of_pickled_weights_gets_the_line_that_saves_it_anew(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises((OSError, ValueError), match=r"(?s)pytorch_model\.bin.*save_pretrained"):
        kbest.Translator(folder)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("config.json", {"model_type": "fsmt"}, "fsmt"),
        ("config.json", {"decoder_ffn_dim": 25}, r"model\.decoder\.layers\.0\.fc1\.weight"),
        ("generation_config.json", {"num_beam_groups": 2}, "num_beam_groups"),
    ],
)
def test_what_kbest_cannot_run_is_named(folder, name, change, message):
    (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | change))
    with pytest.raises((OSError, ValueError), match=message):
        kbest.Translator(folder).translate_tokens([GOOD])
